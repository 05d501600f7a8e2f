// The result of a product or a convolution, with the nodes after it that its kernel has absorbed.
#pragma once

#include "gemm.h"

namespace tuned {

struct FusedResult {
  // The output's shape, given the product's. It prepares the epilogue, for rows of this width.
  od::DimVector Prepare(const od::Call& call, od::Dims dims, int64_t width);
  // The input that output 0 may write over, as a set: an addend that the kernel reads for nothing
  // else. `operands` are the product's inputs.
  uint64_t Reusable(std::initializer_list<int> operands) const;
  // For a product with no terms.
  void FillWithZeros(Rows<float> y, int64_t rows, int64_t width) const;

  std::optional<int> shape;  // the kernel's input with the shape of a Reshape, which comes first
  BlockFormula epilogue;
};

}  // namespace tuned
