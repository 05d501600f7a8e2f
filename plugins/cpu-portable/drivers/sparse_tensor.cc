#include "drivers/sparse_tensor.h"

namespace portable {

SparseIndices::SparseIndices(od::Call& call, od::Tensor indices)
    : data_(AllIndices(call, indices).data()) {
  indices.RequireRank(2, "the sparse indices");
  size_ = indices.dim(0);
  rank_ = indices.dim(1);
}

SparseIndices::SparseIndices(od::Call& call, od::Tensor indices, od::Tensor shape)
    : SparseIndices(call, indices) {
  dims_ = IndexVector(shape, "the sparse shape", rank_);
  for (const int64_t size : dims_)
    od::Require(size >= 0, "the sparse shape ", dims_, " has a negative size");
  for (int64_t i = 0; i < size_ && rank_ > 0; ++i) {
    od::Require(std::ranges::equal((*this)[i], dims_,
                                   [](int64_t at, int64_t size) { return at >= 0 && at < size; }),
                "indices[", i, "] = ", (*this)[i], " is outside shape ", dims_);
  }
}

SparseIndices::SparseIndices(od::Call& call, od::Tensor indices, od::Tensor values,
                             od::Tensor shape)
    : SparseIndices(call, indices, shape) {
  RequireDims(values, Sizes(size_), "the sparse values");
}

std::span<int64_t> SparseIndices::Rows(od::Call& call, int64_t axes) const {
  int64_t count = 1;
  for (const int64_t size : dims().first(axes)) count = CheckedMultiply(count, size);
  const std::span<int64_t> rows = ZeroScratch<int64_t>(call, size_);
  for (int64_t i = 0; i < size_; ++i) {
    for (int64_t axis = 0; axis < axes; ++axis) rows[i] = rows[i] * dims_[axis] + (*this)[i][axis];
  }
  return rows;
}

void SparseIndices::RequireOrdered() const {
  for (int64_t i = 1; i < size_; ++i) {
    od::Require(std::ranges::lexicographical_compare((*this)[i - 1], (*this)[i]), "indices[", i,
                "] = ", (*this)[i], " is repeated or out of order; SparseReorder sorts entries");
  }
}

void Unravel(int64_t offset, od::Dims dims, int64_t* coordinates) {
  for (int64_t axis = std::ssize(dims) - 1; axis >= 0; offset /= dims[axis--])
    coordinates[axis] = offset % dims[axis];
}

std::span<int64_t> RowMajorOrder(od::Call& call, const int64_t* coordinates, int64_t count,
                                 int64_t rank) {
  const std::span<int64_t> order = Iota(call, count);
  const auto before = [=](int64_t i, int64_t j) {
    for (int64_t axis = 0; axis < rank; ++axis) {
      const int64_t a = coordinates[i * rank + axis];
      const int64_t b = coordinates[j * rank + axis];
      if (a != b) return a < b;
    }
    return i < j;
  };
  if (!std::is_sorted(order.begin(), order.end(), before))
    std::sort(order.begin(), order.end(), before);
  return order;
}

std::span<const int64_t> RowSplits(od::Call& call, od::Tensor splits, int64_t count) {
  splits.RequireRank(1, "row splits");
  const std::span<const int64_t> values = AllIndices(call, splits);
  od::Require(
      !values.empty() && values[0] == 0 && values.back() == count && std::ranges::is_sorted(values),
      "row splits must rise from 0 to the number of values, ", count);
  return values;
}

std::span<int64_t> RowIds(od::Call& call, std::span<const int64_t> splits) {
  const std::span<int64_t> ids = call.Scratch<int64_t>(splits.back());
  for (int64_t row = 0; row + 1 < std::ssize(splits); ++row)
    std::fill(ids.begin() + splits[row], ids.begin() + splits[row + 1], row);
  return ids;
}

}  // namespace portable
