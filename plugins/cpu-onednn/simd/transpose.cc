// Transposing a matrix, a square of vectors at a time.

#include <bit>

#include "simd/targets.h"
#define HWY_TARGET_INCLUDE "simd/transpose.cc"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tuned::HWY_NAMESPACE {
namespace {

// Of at most kLanes rows and columns. A round puts the even elements before the odd ones, which
// rotates the bits of each element's index by one, until those of row and column have swapped.
[[gnu::flatten]] void TransposeSquare(const float* x, int64_t x_stride, float* y, int64_t y_stride,
                                      int64_t rows, int64_t cols) {
  const Part source(cols);
  const Part target(rows);
  Vec square[kLanes];
  Unrolled<kLanes>([&](int i) { square[i] = i < rows ? source.Load(x + i * x_stride) : Zero(); });
  Unrolled<std::countr_zero(unsigned{kLanes})>([&](int /*round*/) {
    Vec unzipped[kLanes];
    Unrolled<kLanes / 2>([&](int i) {
      unzipped[i] = hn::ConcatEven(kFloats, square[2 * i + 1], square[2 * i]);
      unzipped[i + kLanes / 2] = hn::ConcatOdd(kFloats, square[2 * i + 1], square[2 * i]);
    });
    Unrolled<kLanes>([&](int i) { square[i] = unzipped[i]; });
  });
  Unrolled<kLanes>([&](int i) {
    if (i < cols) target.Store(y + i * y_stride, square[i]);
  });
}

}  // namespace

void Transpose(const float* x, int64_t x_stride, float* y, int64_t y_stride, int64_t rows,
               int64_t cols) {
  for (int64_t i = 0; i < rows; i += kLanes) {
    for (int64_t j = 0; j < cols; j += kLanes) {
      TransposeSquare(x + i * x_stride + j, x_stride, y + j * y_stride + i, y_stride, rows - i,
                      cols - j);
    }
  }
}

}  // namespace tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
