// Making the elements of tensors, and holding two tensors against each other.
#pragma once

#include <opdock/tensor.h>

namespace opdock::conform {

// SplitMix64. The standard distributions differ between libraries, and a case must repeat anywhere.
class Random {
 public:
  Random(uint64_t seed, std::string_view salt);

  int64_t Below(int64_t bound) { return bound > 0 ? static_cast<int64_t>(Next() % bound) : 0; }
  double Between(double low, double high) { return low + (high - low) * (Next() >> 11U) * 0x1p-53; }
  template <class T>
  T Pick(const std::vector<T>& choices) {
    return choices.at(Below(std::ssize(choices)));
  }

 private:
  uint64_t Next();

  uint64_t state_;
};

bool IsFloat(DType dtype);  // complex numbers are not
bool IsComplex(DType dtype);
inline bool IsHandle(DType dtype) { return dtype == DType::kResource || dtype == DType::kVariant; }

// For numbers and bools. A complex element is two numbers, and integers are rounded down.
std::vector<double> ToNumbers(const Tensor& tensor);
Tensor FromNumbers(DType dtype, const Shape& shape, const std::vector<double>& numbers);

// Uniform in [low, high). Bools and strings ignore the bounds.
Tensor RandomTensor(Random& random, DType dtype, const Shape& shape, double low, double high);
Tensor RandomTensor(Random& random, DType dtype, const Shape& shape);

// The error that an element may have, as a share of its own size plus that of a typical element.
double ToleranceOf(DType dtype);

struct Tolerance {
  bool is_exact = false;
  double at_least = 0;        // for a plugin that declares a lower precision
  int64_t largest_input = 0;  // a sum of many terms has more error, even where they cancel
};

// Says how the tensors differ. Empty if they agree.
std::string Mismatch(const Tensor& got, const Tensor& wanted, const Tolerance& tolerance);

}  // namespace opdock::conform
