#include "drivers/basics.h"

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

Lanes LanesFor(od_dtype dtype, int64_t run, std::span<const Array> arrays) {
  if (dtype == OD_FLOAT64) return Lanes::kOneDouble;
  const auto is_aligned = [](Array array) {
    return array.data == nullptr ||
           IsAligned(array.data, kLanes * od::SizeOf(static_cast<od_dtype>(array.dtype)));
  };
  return run % kLanes == 0 && std::ranges::all_of(arrays, is_aligned) ? Lanes::kFloats
                                                                      : Lanes::kOneFloat;
}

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
  Check(cudaLaunchKernel(command.kernel.entry, grid, dim3(kThreads), &parameter,
                         command.kernel.shared_bytes, stream),
        "launch a kernel");
}

void Zero(const od::Call& call, od::Tensor tensor) {
  if (tensor.size() > 0) Defer(call, ZeroBytes{Address(tensor), tensor.byte_size()});
}

od::Tensor Upload(const od::Call& call, od::Tensor tensor) {
  const od::Tensor copy = call.Temporary(tensor.dtype(), tensor.dims());
  if (copy.size() > 0) StreamOf(call).Upload(Address(copy), {tensor.bytes(), tensor.byte_size()});
  return copy;
}

od::Tensor UploadIndices(const od::Call& call, od::Tensor indices, int64_t limit,
                         std::string_view what) {
  for (int64_t i = 0; i < indices.size(); ++i) {
    const int64_t index = indices.Index(i);
    if (index < 0 || index >= limit)
      od::Fail(OD_INVALID_ARGUMENT, what, "[", i, "] = ", index, " is not in [0, ", limit, ")");
  }
  return Upload(call, indices);
}

}  // namespace gpu
