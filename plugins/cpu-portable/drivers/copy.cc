#include "drivers/copy.h"

namespace portable {
namespace {

void CopyRun(const std::byte* source, int64_t source_step, std::byte* target, int64_t target_step,
             int64_t count, int64_t size) {
  if (target_step == 1 && source_step == 1) {
    std::memcpy(target, source, count * size);
  } else if (target_step == 1 && source_step == 0) {
    Repeat(source, size, target, count);
  } else {
    DispatchSize(size, [&](auto element) {
      constexpr int64_t kSize = sizeof element;
      for (int64_t i = 0; i < count; ++i) {
        std::memcpy(target + i * target_step * kSize, source + i * source_step * kSize, kSize);
      }
    });
  }
}

// Whether the box's elements are adjacent and in order.
bool IsOneRun(const Layout& from, od::Dims box) {
  int64_t dense = 1;
  for (size_t axis = box.size(); axis-- > 0; dense *= box[axis]) {
    if (box[axis] != 1 && from.strides[axis] != dense) return false;
  }
  return true;
}

// A box without its axes of size 1, and with those merged that both arrays cross evenly, so that
// runs along the last axis are as long as they can be.
class Box {
 public:
  Box(od::Dims dims, od::Dims source_strides, od::Dims target_strides) {
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (dims[axis] == 1) continue;
      const bool merges = !dims_.empty() && source_.back() == source_strides[axis] * dims[axis] &&
                          target_.back() == target_strides[axis] * dims[axis];
      if (!merges) AddAxis();
      dims_.back() *= dims[axis];
      source_.back() = source_strides[axis];
      target_.back() = target_strides[axis];
    }
    if (dims_.empty()) AddAxis();
  }

  // Copies elements [begin, end) of the box, in row-major order.
  void Copy(const std::byte* source, std::byte* target, int64_t size, int64_t begin,
            int64_t end) const {
    const size_t last = dims_.size() - 1;
    od::DimVector index(dims_.size(), 0);
    int64_t from = 0;
    int64_t to = 0;
    const auto move = [&](size_t axis, int64_t steps) {
      index[axis] += steps;
      from += steps * source_[axis];
      to += steps * target_[axis];
    };
    for (int64_t axis = last, rest = begin; rest > 0; rest /= dims_[axis--]) {
      move(axis, rest % dims_[axis]);
    }
    while (true) {
      const int64_t count = std::min(end - begin, dims_[last] - index[last]);
      CopyRun(source + from * size, source_[last], target + to * size, target_[last], count, size);
      begin += count;
      if (begin == end) return;
      size_t axis = last;
      do {
        move(axis, -index[axis]);
        move(--axis, 1);
      } while (index[axis] == dims_[axis]);
    }
  }

 private:
  void AddAxis() {
    for (od::DimVector* list : {&dims_, &source_, &target_}) list->push_back(1);
  }

  od::DimVector dims_;
  od::DimVector source_;  // strides
  od::DimVector target_;
};

}  // namespace

Layout Within(od::Dims dims, od::Dims begin, od::Dims steps) {
  Layout layout{.strides = DenseStrides(dims)};
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    layout.first += begin[axis] * layout.strides[axis];
    if (!steps.empty()) layout.strides[axis] *= steps[axis];
  }
  return layout;
}

void CopyBox(od::Call& call, od::Dims dims, int64_t element_size, const void* source,
             const Layout& from, void* target, const Layout& to) {
  const Box box(dims, from.strides, to.strides);
  call.ParallelFor(od::Product(dims), kChunkCost, [&](int64_t begin, int64_t end) {
    box.Copy(static_cast<const std::byte*>(source) + from.first * element_size,
             static_cast<std::byte*>(target) + to.first * element_size, element_size, begin, end);
  });
}

void OutputBox(od::Call& call, od::Tensor x, const Layout& from, od::Dims box, od::Dims result) {
  const int64_t count = od::Product(box);
  const bool is_one_run = IsOneRun(from, box);
  if (is_one_run && count == x.size()) return call.Share(0, x, result);
  const od::MutableTensor output = call.Output(0, result);
  if (is_one_run && count > 0 && count <= kChunkCost) {
    std::memcpy(output.mutable_bytes(), x.bytes() + from.first * ElementSize(x),
                output.byte_size());
  } else {
    CopyBox(call, box, ElementSize(x), x.bytes(), from, output.mutable_bytes(),
            {.strides = DenseStrides(box)});
  }
}

void Permute(od::Call& call, od::Dims dims, od::Dims order, int64_t element_size,
             const void* source, void* target) {
  const od::DimVector strides = DenseStrides(dims);
  od::DimVector permuted;
  Layout from;
  for (const int64_t axis : order) {
    permuted.push_back(dims[axis]);
    from.strides.push_back(strides[axis]);
  }
  CopyBox(call, permuted, element_size, source, from, target, {.strides = DenseStrides(permuted)});
}

}  // namespace portable
