// Discrete Fourier transforms of any length, in double precision.
#pragma once

#include <functional>

#include "drivers/basics.h"

namespace portable {

struct Fourier {
  int64_t size;  // at least 1
  bool is_inverse;
  // Whether the signal is real. Its spectrum then has only the first size / 2 + 1 numbers.
  bool is_real;
};

// For each row, `fill(row, input)` writes over zeros, and `take(row, output)` gets the transform.
// Both may run on any thread. A complex number is two doubles.
void TransformRows(od::Call& call, const Fourier& fourier, int64_t rows,
                   const std::function<void(int64_t, double*)>& fill,
                   const std::function<void(int64_t, const double*)>& take);

}  // namespace portable
