// What the ops share. An op checks its inputs on the host, and appends commands to the stream.
#pragma once

#include <opdock/plugin/registration.hpp>

#include <map>

#include "common/arguments.h"
#include "device/stream.h"

namespace gpu {

using common::Axis, common::ShapeArgument;
using common::BroadcastsTo, common::DenseStrides, common::JoinDims;
using common::ForwardRef, common::LockVariable, common::ReadVariable;
using common::RequireDims, common::RequireMinRank;

using MapOps = std::map<std::string, MapOp, std::less<>>;

struct Settings {
  bool tf32;
  bool cudnn_pooling;
  bool has_bfloat16;  // whether the libraries do, on every GPU in use
  // The element-wise ops, which the families enter for the fusions to find.
  std::unique_ptr<MapOps> map_ops = std::make_unique<MapOps>();
};

// No op takes integers as its T, so that shapes and indices stay on the host.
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
// Vectors serve if `run` elements lie side by side in each array that is set, and start aligned.
Lanes LanesFor(od_dtype dtype, int64_t run, std::span<const Array> arrays);
inline Lanes LanesFor(od_dtype dtype, int64_t run, std::initializer_list<Array> arrays) {
  return LanesFor(dtype, run, std::span(arrays));
}

// A dense tensor, or some memory seen as one.
struct Operand {
  Operand(od::Tensor tensor) : array(ArrayOf(tensor)), dims(tensor.dims()) {}
  Operand(od::Tensor tensor, od::Dims seen_as) : array(ArrayOf(tensor)), dims(seen_as) {}
  Operand(Array memory, od::Dims seen_as) : array(memory), dims(seen_as) {}

  od_dtype dtype() const { return static_cast<od_dtype>(array.dtype); }

  Array array;
  od::Dims dims;
};

template <size_t N>
void AddAxis(Walk<N>& walk, int64_t size, const typename Walk<N>::Offsets& strides) {
  if (walk.AddAxis(size, strides)) return;
  od::Fail(OD_UNIMPLEMENTED, "the GPU walks at most ", kMaxWalkRank,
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

// A copy on the device of a tensor in the host's memory.
od::Tensor Upload(const od::Call& call, od::Tensor tensor);

// Copies indices from the host's memory to the device, and fails unless each is in [0, limit).
// Kernels thus never meet a bad index, and its node fails before any later one runs.
od::Tensor UploadIndices(const od::Call& call, od::Tensor indices, int64_t limit,
                         std::string_view what);

}  // namespace gpu
