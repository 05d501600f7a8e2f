// How many elements ApproxTopK gives, for shape functions and kernels alike.
#pragma once

#include <bit>
#include <cmath>
#include <opdock/plugin/node.hpp>

namespace common {

class ApproximateCount {
 public:
  explicit ApproximateCount(const od::Node& node)
      : k_(node.Int("k")),
        whole_size_(node.Int("reduction_input_size_override")),
        recall_(node.Float("recall_target")),
        aggregates_(node.Bool("aggregate_to_topk")) {
    od::Require(recall_ > 0 && recall_ <= 1, "recall_target must be above 0 and at most 1");
  }

  // For an axis of `size` elements. Without aggregate_to_topk, XLA halves the number of its tiles
  // for as long as enough candidates are left for the recall.
  int64_t Of(int64_t size, int rank) const {
    if (size == od::kUnknown) return aggregates_ ? k_ : od::kUnknown;
    od::Require(k_ <= size, "k is ", k_, ", but the axis has only ", size, " elements");
    if (aggregates_) return k_;
    const int64_t tile = rank == 1 ? 1024 : 128;
    if (size <= tile) return size;
    od::Require(whole_size_ < 0 || whole_size_ >= size, "reduction_input_size_override is below ",
                size);
    if (k_ == 1) return tile;
    if (recall_ == 1) return size;
    const double needed = static_cast<double>(1 - k_) / std::log(recall_);
    const auto candidates = static_cast<int64_t>(
        std::clamp(needed, static_cast<double>(tile), static_cast<double>(size)));
    const uint64_t tiles = (size - 1) / tile + 1;
    const uint64_t factor = std::bit_floor<uint64_t>(std::max(whole_size_, size) / candidates);
    if (factor <= 1) return size;
    return static_cast<int64_t>((tiles - 1) / factor + 1) * tile;
  }

 private:
  int64_t k_;
  int64_t whole_size_;
  double recall_;
  bool aggregates_;
};

}  // namespace common
