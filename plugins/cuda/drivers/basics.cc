#include "drivers/basics.h"

#include <numeric>

#include "device/status.h"

namespace gpu {
namespace {

struct ZeroBytes {
  void Issue(cudaStream_t stream) const {
    Check(cudaMemsetAsync(target, 0, bytes, stream), "clear a tensor");
  }
  void* target;
  size_t bytes;
};

}  // namespace

Stream& StreamOf(const od::Call& call) {
  Stream& stream = *static_cast<Stream*>(call.stream());
  if (stream.version() != Stream::kVersion) {
    od::Fail(OD_FAILED_PRECONDITION,
             "this build cannot share the GPU with the one that opened it; ",
             "roll the swap back, or restart the program");
  }
  return stream;
}

// Only the CUDA runtime within the build that has a kernel can launch it, so commands point here.
void IssueLaunch(const Command& command, const void* args, cudaStream_t stream) {
  void* parameter = const_cast<void*>(args);
  const dim3 grid(static_cast<unsigned>(command.blocks), static_cast<unsigned>(command.items));
  Check(cudaLaunchKernel(command.kernel, grid, dim3(kThreads), &parameter, 0, stream),
        "launch a kernel");
}

void Zero(const od::Call& call, od::Tensor tensor) {
  if (tensor.size() > 0) Defer(call, ZeroBytes{Address(tensor), tensor.byte_size()});
}

void CopyStrided(const od::Call& call, od_dtype dtype, od::Dims dims, const View& source,
                 const View& target) {
  CopyArgs args{.source = source.first, .target = target.first, .count = od::Product(dims)};
  if (args.count == 0) return;
  // Neighbouring threads write neighbouring elements.
  od::DimVector order(dims.size(), 0);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t axis) { return target.strides[axis]; });
  for (const int64_t axis : order) {
    AddAxis(args.walk, dims[axis], {source.strides[axis], target.strides[axis]});
  }
  Launch(call, CopyKernel(od::SizeOf(dtype)), BlocksFor(args.count), args);
}

void CopyBroadcast(const od::Call& call, od::Tensor source, od::Tensor target) {
  const View from{Address(source), BroadcastStrides(source.dims(), target.rank())};
  CopyStrided(call, target.dtype(), target.dims(), from,
              {Address(target), DenseStrides(target.dims())});
}

od::Tensor UploadIndices(const od::Call& call, od::Tensor indices, int64_t limit,
                         std::string_view what) {
  for (int64_t i = 0; i < indices.size(); ++i) {
    const int64_t index = indices.Index(i);
    if (index < 0 || index >= limit)
      od::Fail(OD_INVALID_ARGUMENT, what, "[", i, "] = ", index, " is not in [0, ", limit, ")");
  }
  const od::Tensor copy = call.Temporary(indices.dtype(), indices.dims());
  if (copy.size() > 0) StreamOf(call).Upload(Address(copy), {indices.bytes(), indices.byte_size()});
  return copy;
}

}  // namespace gpu
