// Batches of matrix products, through cuBLAS.
#pragma once

#include <optional>

#include "drivers/basics.h"

namespace gpu {

// The strides are in elements. That of an axis of size 1 does not matter.
struct Matrices {
  Matrices Transposed() const { return {first, batch_stride, col_stride, row_stride}; }

  std::byte* first;
  int64_t batch_stride, row_stride, col_stride;
};

// The matrices as cuBLAS must be told of them.
struct BlasLayout {
  // Nothing unless their rows or their columns are dense.
  static std::optional<BlasLayout> Of(const Matrices& matrices, int64_t rows, int64_t cols);

  bool is_transposed;
  int64_t leading;
};

// c = a b, where a has m rows and k columns, and b has n columns. No size may be 0, and each of the
// three must have a BlasLayout.
struct Product {
  od_dtype dtype;
  bool tf32;
  int64_t count, m, n, k;
  Matrices a, b, c;
};
void Multiply(const od::Call& call, Product product);

// Whether a node may use TF32. It declines one whose dtype the GPUs' libraries lack.
bool CheckPrecision(const od::Node& node, const Settings& settings);

}  // namespace gpu
