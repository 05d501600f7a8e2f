// A panel of b is packed so that it stays in the nearest cache, while tiles of c are summed in
// registers.
#include "drivers/gemm.h"

#include <algorithm>
#include <array>
#include <complex>

namespace portable {
namespace {

// A tile of 4 rows of 32 bytes takes half of the 16 vector registers that every target has.
constexpr int64_t kTileRows = 4;
template <class T>
constexpr int64_t kTileColumns = 32 / sizeof(T);
constexpr int64_t kPanelDepth = 256;

// Columns past `columns` are zero.
template <class T>
void Pack(Matrix<T> b, int64_t depth, int64_t columns, T* panel) {
  constexpr int64_t kColumns = kTileColumns<T>;
  if (columns == kColumns && b.column_stride == 1) {
    for (int64_t k = 0; k < depth; ++k) {
#pragma omp simd
      for (int64_t j = 0; j < kColumns; ++j) panel[k * kColumns + j] = b.data[k * b.row_stride + j];
    }
    return;
  }
  if (columns < kColumns) std::fill_n(panel, depth * kColumns, T{});
  for (int64_t j = 0; j < columns; ++j) {
    for (int64_t k = 0; k < depth; ++k) panel[k * kColumns + j] = *b.From(k, j).data;
  }
}

template <int64_t kRows, class T>
void AddTile(Matrix<T> a, const T* panel, int64_t depth, int64_t columns, T* c, int64_t c_stride) {
  constexpr int64_t kColumns = kTileColumns<T>;
  std::array<std::array<T, kColumns>, kRows> sums{};
  for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < kRows; ++i) {
      const T factor = *a.From(i, k).data;
#pragma omp simd
      for (int64_t j = 0; j < kColumns; ++j) sums[i][j] += factor * panel[k * kColumns + j];
    }
  }
  for (int64_t i = 0; i < kRows; ++i) {
#pragma omp simd
    for (int64_t j = 0; j < columns; ++j) c[i * c_stride + j] += sums[i][j];
  }
}

}  // namespace

template <class T>
void Gemm(GemmSize size, Matrix<T> a, Matrix<T> b, T* c, int64_t c_stride, GemmMode mode) {
  if (mode == GemmMode::kAssign) {
    for (int64_t i = 0; i < size.rows; ++i) std::fill_n(c + i * c_stride, size.columns, T{});
  }
  alignas(64) std::array<T, kPanelDepth * kTileColumns<T>> panel;
  for (int64_t k = 0; k < size.depth; k += kPanelDepth) {
    const int64_t depth = std::min(kPanelDepth, size.depth - k);
    for (int64_t j = 0; j < size.columns; j += kTileColumns<T>) {
      const int64_t columns = std::min(kTileColumns<T>, size.columns - j);
      Pack(b.From(k, j), depth, columns, panel.data());
      int64_t i = 0;
      for (; i + kTileRows <= size.rows; i += kTileRows) {
        AddTile<kTileRows>(a.From(i, k), panel.data(), depth, columns, c + i * c_stride + j,
                           c_stride);
      }
      for (; i < size.rows; ++i) {
        AddTile<1>(a.From(i, k), panel.data(), depth, columns, c + i * c_stride + j, c_stride);
      }
    }
  }
}

using Complex64 = std::complex<float>;
using Complex128 = std::complex<double>;
template void Gemm(GemmSize, Matrix<float>, Matrix<float>, float*, int64_t, GemmMode);
template void Gemm(GemmSize, Matrix<double>, Matrix<double>, double*, int64_t, GemmMode);
template void Gemm(GemmSize, Matrix<int32_t>, Matrix<int32_t>, int32_t*, int64_t, GemmMode);
template void Gemm(GemmSize, Matrix<int64_t>, Matrix<int64_t>, int64_t*, int64_t, GemmMode);
template void Gemm(GemmSize, Matrix<Complex64>, Matrix<Complex64>, Complex64*, int64_t, GemmMode);
template void Gemm(GemmSize, Matrix<Complex128>, Matrix<Complex128>, Complex128*, int64_t,
                   GemmMode);

}  // namespace portable
