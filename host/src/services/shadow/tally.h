// The times and differences of one side's kernels.
#pragma once

#include "passes/plan.h"

namespace opdock::internal {

class Tally {
 public:
  void Add(const Step& step, std::chrono::nanoseconds time);
  void Add(const Step& step, double difference);

  // A row for each node whose kernels differ. Nodes that either side fuses share one.
  static std::vector<OpComparison> Pair(const Tally& active, const Tally& candidate);

 private:
  struct Entry {
    const Step* step;
    int64_t calls = 0;
    std::chrono::nanoseconds time{};
    double difference = 0;
  };

  Entry& EntryOf(const Step& step);

  std::vector<Entry> entries_;  // in the order run
  std::unordered_map<const Step*, size_t> positions_;
};

}  // namespace opdock::internal
