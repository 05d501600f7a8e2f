// The one matrix product under MatMul and the convolutions.
#pragma once

#include <cstdint>

namespace portable {

// Element (i, j) is data[i * row_stride + j * column_stride].
template <class T>
struct Matrix {
  const T* data;
  int64_t row_stride;
  int64_t column_stride = 1;

  Matrix Transposed() const { return {data, column_stride, row_stride}; }
  Matrix From(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

// The product of [rows, depth] and [depth, columns].
struct GemmSize {
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

enum class GemmMode : uint8_t { kAssign, kAdd };

// Sets c, whose rows are `c_stride` apart, to a * b, or adds that to it. It runs on the calling
// thread, and an element's value does not depend on how a caller cuts c into blocks. T is float,
// double, int32_t, int64_t or complex.
template <class T>
void Gemm(GemmSize size, Matrix<T> a, Matrix<T> b, T* c, int64_t c_stride,
          GemmMode mode = GemmMode::kAssign);

}  // namespace portable
