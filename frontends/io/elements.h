// Single elements of tensors of any plain dtype, for people to read.
#pragma once

#include <opdock/tensor.h>

namespace opdock::io {

// As float32 if it holds 8-bit floats or 4-bit integers, and else as it is.
Tensor Widened(const Tensor& tensor);

// Floats come in their shortest exact form, and strings in quotes.
std::string FormatElement(const Tensor& tensor, int64_t index);

// With control characters and backslashes escaped, so that a file cannot steer the terminal.
std::string Escape(std::string_view text);

struct Difference {
  int64_t count = 0;   // of the elements whose bits differ
  double largest = 0;  // the largest distance between two numbers, or NaN if one is NaN
};
// The tensors have one dtype and one shape.
Difference Compare(const Tensor& a, const Tensor& b);

}  // namespace opdock::io
