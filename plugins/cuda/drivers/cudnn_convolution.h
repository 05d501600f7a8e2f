// One call of cuDNN's convolution, or of one of its gradients.
#pragma once

#include "drivers/descriptors.h"

namespace gpu {

struct ConvolutionDescriptors {
  ConvolutionDescriptors(const Dnn& dnn, const WindowProblem& problem, cudnnMathType_t math);

  Descriptor<cudnnTensorDescriptor_t> x, y;
  Descriptor<cudnnFilterDescriptor_t> w;
  Descriptor<cudnnConvolutionDescriptor_t> convolution;
};

struct CudnnConvolution {
  // Sets `algorithm`, `math` and `workspace_bytes`: of the direct algorithms in cuDNN's ranking,
  // the first that repeats bit for bit and has a modest workspace, or else the first that works.
  void ChooseAlgorithm(bool tf32);
  void Issue(cudaStream_t stream) const;

  const Dnn* dnn = nullptr;
  Goal goal{};
  WindowProblem problem{};
  int64_t algorithm = 0;
  int64_t math = 0;
  size_t workspace_bytes = 0;
  void* workspace = nullptr;
  std::array<void*, 3> tensors{};  // x, w and y
  int64_t accumulates = 0;         // whether the result is added to what is there
};

}  // namespace gpu
