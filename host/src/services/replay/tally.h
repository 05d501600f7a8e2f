// The times and differences of one side's kernels.
#pragma once

#include <opdock/comparison.h>

namespace opdock::internal {

struct KernelTally {
  struct Part {
    std::string name;
    std::string op;
  };

  std::vector<Part> parts;  // the nodes that it stands for
  std::string plugin;
  int64_t calls = 0;
  std::chrono::nanoseconds time{};
  // Only on the candidate's side.
  bool is_fresh = false;
  double difference = 0;
};

// A row for each node whose kernels differ. Nodes that either side fuses share one.
std::vector<OpComparison> PairTallies(std::span<const KernelTally> active,
                                      std::span<const KernelTally> candidate);

// Adds `more` to `total`, which keeps its own divergence if it has one.
void Accumulate(Comparison& total, Comparison more);

}  // namespace opdock::internal
