// NumPy's broadcasting: the shape of a result, and how to walk its operands.
#pragma once

#include <opdock/plugin/node.hpp>

#include <algorithm>
#include <array>
#include <cstdint>

namespace od {

// The size of `dims` on `axis`, once 1s are put in front to give it this rank.
inline int64_t AlignedSize(Dims dims, size_t rank, size_t axis) {
  const size_t missing = rank - dims.size();
  return axis < missing ? 1 : dims[axis - missing];
}

// Any size may be kUnknown. Fails if the shapes do not broadcast.
inline DimVector BroadcastDims(Dims a, Dims b) {
  const size_t rank = std::max(a.size(), b.size());
  DimVector result;
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t x = AlignedSize(a, rank, axis);
    const int64_t y = AlignedSize(b, rank, axis);
    if (x == y || y == 1 || (y == kUnknown && x != 1)) {
      result.push_back(x);
    } else {
      Require(x == 1 || x == kUnknown, "shapes ", a, " and ", b,
              " are incompatible: they do not broadcast");
      result.push_back(y);
    }
  }
  return result;
}

// A walk over the result of broadcasting N operands, in as few and as long rows as they allow. All
// sizes must be known. It stays off the heap up to DimVector's rank.
template <size_t N>
class Broadcast {
 public:
  using Offsets = std::array<int64_t, N>;

  explicit Broadcast(const std::array<Dims, N>& operands) : result_(operands[0]) {
    for (size_t i = 1; i < N; ++i) result_ = BroadcastDims(result_, operands[i]);
    for (const int64_t size : result_) {
      Require(!__builtin_mul_overflow(count_, size, &count_), "the broadcast shape ", Dims(result_),
              " has too many elements");
    }
    if (count_ > 0) Collapse(operands);
    if (dims_.empty()) {
      dims_.push_back(count_);
      for (DimVector& strides : strides_) strides.push_back(1);
    }
  }

  Dims result() const { return result_; }
  int64_t count() const { return count_; }

  // The result's axes without the 1s, and with neighbours merged. There is at least one.
  Dims dims() const { return dims_; }
  // An operand's strides along dims(), in elements; 0 where it repeats.
  Dims strides(size_t operand) const { return strides_[operand]; }
  // An operand's stride within a row: 1, or 0 if one element serves the whole row.
  int64_t row_stride(size_t operand) const { return strides_[operand].back(); }

  // Covers elements [begin, end) of the result in order, with calls of
  // `row(result_offset, operand_offsets, length)` that each stay within one row.
  template <class Row>
  void ForEachRow(int64_t begin, int64_t end, const Row& row) const {
    if (begin >= end) return;
    const size_t last = dims_.size() - 1;
    DimVector index(dims_.size(), 0);
    Offsets offsets{};
    const auto move = [&](size_t axis, int64_t steps) {
      index[axis] += steps;
      for (size_t i = 0; i < N; ++i) offsets[i] += steps * strides_[i][axis];
    };
    for (int64_t axis = static_cast<int64_t>(last), rest = begin; rest > 0; --axis) {
      move(axis, rest % dims_[axis]);
      rest /= dims_[axis];
    }
    while (true) {
      const int64_t length = std::min(dims_[last] - index[last], end - begin);
      row(begin, offsets, length);
      begin += length;
      if (begin == end) return;
      size_t axis = last;
      do {
        move(axis, -index[axis]);
        move(--axis, 1);
      } while (index[axis] == dims_[axis]);
    }
  }

 private:
  // Builds the axes from the innermost out. Two merge if each operand repeats on both or neither.
  void Collapse(const std::array<Dims, N>& operands) {
    Offsets passed;
    passed.fill(1);
    std::array<bool, N> inner_repeats{};
    for (size_t axis = result_.size(); axis-- > 0;) {
      const int64_t size = result_[axis];
      if (size == 1) continue;
      std::array<bool, N> repeats{};
      for (size_t i = 0; i < N; ++i) {
        repeats[i] = AlignedSize(operands[i], result_.size(), axis) == 1;
      }
      if (!dims_.empty() && repeats == inner_repeats) {
        dims_.back() *= size;
      } else {
        dims_.push_back(size);
        for (size_t i = 0; i < N; ++i) strides_[i].push_back(repeats[i] ? 0 : passed[i]);
      }
      for (size_t i = 0; i < N; ++i) passed[i] *= repeats[i] ? 1 : size;
      inner_repeats = repeats;
    }
    std::ranges::reverse(dims_);
    for (DimVector& strides : strides_) std::ranges::reverse(strides);
  }

  DimVector result_;
  int64_t count_ = 1;
  DimVector dims_;
  std::array<DimVector, N> strides_;
};

}  // namespace od
