// What the ops share. An op checks its inputs on the host, and appends commands to the stream.
#pragma once

#include <opdock/plugin/registration.hpp>

#include "common/arguments.h"
#include "device/stream.h"

namespace gpu {

using common::Axis, common::ShapeArgument;
using common::BroadcastStrides, common::BroadcastsTo, common::DenseStrides, common::JoinDims;
using common::ForwardRef, common::LockVariable, common::ReadVariable;
using common::RequireDims, common::RequireMinRank;

struct Settings {
  bool tf32;
  bool cudnn_pooling;
  bool has_bfloat16;  // whether the libraries do, on every GPU in use
};

// No op takes int32 as its T, so that arithmetic on shapes stays on the host.
inline constexpr od_constraint kFloats = od::Where("T", od::kFloats);

constexpr od::Residence OnGpu(uint64_t host_inputs = 0) {
  return {.device = kDeviceName, .host_inputs = host_inputs};
}

// ---- Tensors ----

inline std::byte* Address(od::Tensor tensor) {
  return static_cast<std::byte*>(tensor.raw()->data) + tensor.raw()->offset;
}
inline Array ArrayOf(od::Tensor tensor) { return {Address(tensor), tensor.dtype()}; }
inline bool IsAligned(const void* address, size_t bytes) {
  return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}
inline bool AllowsVectors(Array array) {
  return IsAligned(array.data, kLanes * od::SizeOf(static_cast<od_dtype>(array.dtype)));
}
// Elements of 8 bytes fill the bus well enough without vector loads.
inline bool HasVectorKernels(od_dtype dtype) {
  return dtype == OD_FLOAT32 || dtype == OD_FLOAT16 || dtype == OD_BFLOAT16;
}

template <size_t N>
void AddAxis(Walk<N>& walk, int64_t size, const typename Walk<N>::Offsets& strides) {
  if (walk.AddAxis(size, strides)) return;
  od::Fail(OD_UNIMPLEMENTED, "the GPU walks at most ", Walk<N>::kMaxRank,
           " axes that do not merge; place this node on cpu-portable");
}

// ---- Commands ----

Stream& StreamOf(const od::Call& call);
void IssueLaunch(const Command& command, const void* args, cudaStream_t stream);

template <class Args>
void Append(const od::Call& call, Command command, const Args& args) {
  static_assert(std::has_unique_object_representations_v<Args> && sizeof(Args) % 8 == 0,
                "commands are compared by their bytes");
  command.args_size = sizeof args;
  StreamOf(call).Append(command, &args);
}

// Does nothing for an empty grid.
template <class Args>
void Launch(const od::Call& call, Kernel kernel, int64_t blocks, const Args& args,
            int64_t items = 1) {
  if (blocks > 0) Append(call, {IssueLaunch, kernel, blocks, items}, args);
}

// Queues `args.Issue(stream)`.
template <class Args>
void Defer(const od::Call& call, const Args& args) {
  const auto issue = [](const Command& /*command*/, const void* queued, cudaStream_t stream) {
    static_cast<const Args*>(queued)->Issue(stream);
  };
  Append(call, {issue}, args);
}

void Zero(const od::Call& call, od::Tensor tensor);

struct View {
  std::byte* first;
  od::DimVector strides;  // in elements
};
void CopyStrided(const od::Call& call, od_dtype dtype, od::Dims dims, const View& source,
                 const View& target);
// `source` must broadcast to the target's shape.
void CopyBroadcast(const od::Call& call, od::Tensor source, od::Tensor target);

// Copies indices from the host's memory to the device, and fails unless each is in [0, limit).
// Kernels thus never meet a bad index, and its node fails before any later one runs.
od::Tensor UploadIndices(const od::Call& call, od::Tensor indices, int64_t limit,
                         std::string_view what);

}  // namespace gpu
