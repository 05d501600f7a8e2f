// How far a tensor is from the one expected. <opdock/comparison.h> defines the measure.
#pragma once

#include <opdock/tensor.h>

namespace opdock {

struct Difference {
  double size = 0;
  std::string detail;  // completes a sentence that starts with the tensor's name
};

// Both have one dtype. Handles and variants count as equal.
Difference MeasureDifference(const Tensor& expected, const Tensor& actual);

}  // namespace opdock
