// How far a tensor is from the one expected. <opdock/comparison.h> defines the measure.
#pragma once

#include <opdock/tensor.h>

namespace opdock::internal {

struct Difference {
  double size = 0;
  std::string detail;  // completes a sentence that starts with the tensor's name
};

// Both are on the host, and of one dtype.
Difference Measure(const Tensor& expected, const Tensor& actual);

}  // namespace opdock::internal
