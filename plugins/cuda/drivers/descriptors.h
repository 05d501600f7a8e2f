// cuDNN's descriptors. They are cheap, so each call makes its own from a WindowProblem.
#pragma once

#include <memory>

#include "device/libraries.h"
#include "drivers/problems.h"

namespace gpu {

// cuDNN's kernels may use vector loads without asking.
inline constexpr size_t kCudnnAlignment = 16;

template <class Handle>
using Descriptor = std::unique_ptr<std::remove_pointer_t<Handle>, cudnnStatus_t (*)(Handle)>;

template <class Handle>
Descriptor<Handle> NewDescriptor(const Dnn& dnn, cudnnStatus_t (*create)(Handle*),
                                 cudnnStatus_t (*destroy)(Handle)) {
  Handle handle = nullptr;
  dnn.Check(create(&handle), "create a descriptor");
  return {handle, destroy};
}

inline cudnnDataType_t CudnnType(const WindowProblem& problem) {
  switch (problem.dtype) {
    case OD_FLOAT64: return CUDNN_DATA_DOUBLE;
    case OD_FLOAT16: return CUDNN_DATA_HALF;
    case OD_BFLOAT16: return CUDNN_DATA_BFLOAT16;
    default: return CUDNN_DATA_FLOAT;
  }
}

inline cudnnTensorFormat_t CudnnFormat(const WindowProblem& problem) {
  return problem.channels_last != 0 ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
}

inline Descriptor<cudnnTensorDescriptor_t> DescribeImages(const Dnn& dnn,
                                                          const WindowProblem& problem,
                                                          const od::Dims4& dims) {
  auto images =
      NewDescriptor(dnn, dnn.cudnnCreateTensorDescriptor, dnn.cudnnDestroyTensorDescriptor);
  dnn.Check(dnn.cudnnSetTensor4dDescriptor(images.get(), CudnnFormat(problem), CudnnType(problem),
                                           dims[0], dims[1], dims[2], dims[3]),
            "describe a tensor");
  return images;
}

}  // namespace gpu
