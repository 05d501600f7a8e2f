#include "services/replay/tally.h"

#include <boost/pending/disjoint_sets.hpp>
#include <map>
#include <set>
#include <unordered_map>

#include "base/errors.h"

namespace opdock::internal {
namespace {

void AddOnce(std::vector<std::string>& list, const std::string& item) {
  if (std::ranges::count(list, item) == 0) list.push_back(item);
}

// One side of a row.
struct Share {
  std::multiset<std::pair<std::string, bool>> builds;  // each kernel's plugin, and if it is fresh
  std::vector<std::string> plugins;
  std::vector<std::string> ops;
  std::chrono::nanoseconds time{};
  int64_t calls = 0;
  double difference = 0;
};

}  // namespace

std::vector<OpComparison> PairTallies(std::span<const KernelTally> active,
                                      std::span<const KernelTally> candidate) {
  const std::array sides = {active, candidate};
  std::unordered_map<std::string, size_t> numbers;
  for (const std::span<const KernelTally> side : sides) {
    for (const KernelTally& kernel : side) {
      for (const KernelTally::Part& part : kernel.parts)
        numbers.try_emplace(part.name, numbers.size());
    }
  }
  boost::disjoint_sets_with_storage<> groups(numbers.size());
  for (const std::span<const KernelTally> side : sides) {
    for (const KernelTally& kernel : side) {
      for (const KernelTally::Part& part : kernel.parts)
        groups.union_set(numbers[part.name], numbers[kernel.parts[0].name]);
    }
  }
  std::map<size_t, std::array<Share, 2>> shares;
  for (size_t side = 0; side < sides.size(); ++side) {
    for (const KernelTally& kernel : sides[side]) {
      Share& share = shares[groups.find_set(numbers[kernel.parts[0].name])][side];
      share.builds.emplace(kernel.plugin, kernel.is_fresh);
      AddOnce(share.plugins, kernel.plugin);
      for (const KernelTally::Part& part : kernel.parts) AddOnce(share.ops, part.op);
      share.time += kernel.time;
      share.calls = std::max(share.calls, kernel.calls);
      share.difference = std::max(share.difference, kernel.difference);
    }
  }
  std::vector<OpComparison> rows;
  for (const auto& [group, pair] : shares) {
    const auto& [ours, theirs] = pair;
    if (ours.builds == theirs.builds || ours.calls == 0 || theirs.calls == 0) continue;
    rows.push_back({Join(ours.ops, "+"), Join(ours.plugins, "+"), Join(theirs.plugins, "+"),
                    theirs.calls, theirs.difference, ours.time, theirs.time});
  }
  return rows;
}

void Accumulate(Comparison& total, Comparison more) {
  total.runs += more.runs;
  if (!total.divergence) total.divergence = std::move(more.divergence);
  const auto key = [](const OpComparison& row) {
    return std::tie(row.op, row.active_plugin, row.candidate_plugin);
  };
  for (const OpComparison& row : more.ops) {
    const auto sum = std::ranges::lower_bound(total.ops, key(row), {}, key);
    if (sum == total.ops.end() || key(*sum) != key(row)) {
      total.ops.insert(sum, row);
      continue;
    }
    sum->calls += row.calls;
    sum->largest_difference = std::max(sum->largest_difference, row.largest_difference);
    sum->active_time += row.active_time;
    sum->candidate_time += row.candidate_time;
  }
}

}  // namespace opdock::internal
