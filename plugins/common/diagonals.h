// A band of a matrix's diagonals, packed as rows, for shape functions and kernels alike.
#pragma once

#include <opdock/plugin/node.hpp>

namespace common {

// Diagonal 0 is the main one, and positive ones lie above it. The packed rows run from `high` down.
struct Band {
  // From the argument `k`, of one diagonal or of the lowest and the highest.
  static Band Of(od::Dims k) {
    od::Require(k.size() == 1 || k.size() == 2, "k must have one or two elements, but is ", k);
    od::Require(k.front() <= k.back(), "k must not fall, but is ", k);
    return {k.front(), k.back()};
  }

  int64_t count() const { return high - low + 1; }
  // The packed tensor's axes after the batch.
  int packed_rank() const { return low == high ? 1 : 2; }

  // That of the longest diagonal. Either size may be unknown.
  int64_t Length(int64_t rows, int64_t columns) const {
    if (rows == od::kUnknown || columns == od::kUnknown) return od::kUnknown;
    od::Require((low > -rows || low == 0) && (high < columns || high == 0), "diagonals ", low,
                " to ", high, " do not fit a matrix of ", rows, " by ", columns);
    return std::min(rows + std::min<int64_t>(high, 0), columns - std::max<int64_t>(low, 0));
  }

  // The matrix for diagonals of `length`. A size of -1 is the least that holds them, but if both
  // are, the matrix is square.
  std::array<int64_t, 2> Matrix(int64_t length, int64_t rows, int64_t columns) const {
    const int64_t least_rows = length - std::min<int64_t>(high, 0);
    const int64_t least_columns = length + std::max<int64_t>(low, 0);
    if (rows == -1 && columns == -1) rows = columns = std::max(least_rows, least_columns);
    if (rows == -1) rows = least_rows;
    if (columns == -1) columns = least_columns;
    od::Require(rows >= least_rows && columns >= least_columns &&
                    (rows == least_rows || columns == least_columns),
                "diagonals of length ", length, " do not suit a matrix of ", rows, " by ", columns);
    return {rows, columns};
  }

  int64_t low = 0;
  int64_t high = 0;
};

}  // namespace common
