// Giving an array from a file the dtype that an input takes, by the rules of the Python package.
#pragma once

#include <opdock/tensor.h>

namespace opdock::cli {

// A value may go up the order of bool, integer, real and complex, but not down. Reals may round,
// and integers must keep their value. An error's message goes on from the input's name.
Tensor Convert(const Tensor& value, DType dtype);

}  // namespace opdock::cli
