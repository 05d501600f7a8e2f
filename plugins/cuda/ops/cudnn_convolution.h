// One call of cuDNN's convolution, or of one of its gradients.
#pragma once

#include "ops/descriptors.h"

namespace gpu {

struct ConvolutionDescriptors {
  ConvolutionDescriptors(const Dnn& dnn, const WindowProblem& problem, bool tf32);

  Descriptor<cudnnTensorDescriptor_t> x, y;
  Descriptor<cudnnFilterDescriptor_t> w;
  Descriptor<cudnnConvolutionDescriptor_t> convolution;
};

// Which of x, w and y is computed from the other two. Their gradients stand in for them.
enum class Goal : int64_t { kInput, kFilter, kOutput };

struct CudnnConvolution {
  // Sets `algorithm` and `workspace_bytes`: the first in cuDNN's ranking that repeats bit for bit
  // and has a modest workspace, or else the first that works.
  void ChooseAlgorithm();
  void Issue(cudaStream_t stream) const;

  const Dnn* dnn = nullptr;
  Goal goal{};
  WindowProblem problem{};
  int64_t tf32 = 0;
  int64_t algorithm = 0;
  size_t workspace_bytes = 0;
  void* workspace = nullptr;
  std::array<void*, 3> tensors{};  // x, w and y
};

}  // namespace gpu
