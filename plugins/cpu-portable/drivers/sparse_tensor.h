// The inputs that make up a sparse or a ragged tensor, checked.
#pragma once

#include "drivers/rows.h"

namespace portable {

// The coordinates of a sparse tensor's entries.
class SparseIndices {
 public:
  SparseIndices(od::Call& call, od::Tensor indices);
  // Fails unless all entries lie within `shape`.
  SparseIndices(od::Call& call, od::Tensor indices, od::Tensor shape);
  // The same, with one value for each entry.
  SparseIndices(od::Call& call, od::Tensor indices, od::Tensor values, od::Tensor shape);

  int64_t size() const { return size_; }
  int64_t rank() const { return rank_; }
  od::Dims dims() const { return dims_; }
  od::Dims operator[](int64_t entry) const {
    return {data_ + entry * rank_, static_cast<size_t>(rank_)};
  }
  // An entry's place in a dense array with these strides.
  int64_t Offset(int64_t entry, od::Dims strides) const {
    int64_t offset = 0;
    for (int64_t axis = 0; axis < rank_; ++axis)
      offset += data_[entry * rank_ + axis] * strides[axis];
    return offset;
  }
  // For each entry, the row-major number of its first `axes` coordinates. This needs the shape.
  std::span<int64_t> Rows(od::Call& call, int64_t axes) const;
  // Fails unless the entries are in row-major order, and each is there once.
  void RequireOrdered() const;

 private:
  const int64_t* data_;
  int64_t size_;
  int64_t rank_;
  od::DimVector dims_;
};

// Writes the coordinates of element `offset` of a dense tensor of shape `dims`.
void Unravel(int64_t offset, od::Dims dims, int64_t* coordinates);

// The order of `count` rows of `rank` coordinates when sorted. Equal ones keep theirs.
std::span<int64_t> RowMajorOrder(od::Call& call, const int64_t* coordinates, int64_t count,
                                 int64_t rank);

// A vector of row splits, which must rise from 0 to `count`.
std::span<const int64_t> RowSplits(od::Call& call, od::Tensor splits, int64_t count);
// The row of each value, from such splits.
std::span<int64_t> RowIds(od::Call& call, std::span<const int64_t> splits);

}  // namespace portable
