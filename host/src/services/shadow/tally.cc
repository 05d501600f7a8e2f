#include "services/shadow/tally.h"

#include <boost/pending/disjoint_sets.hpp>

#include "base/errors.h"

namespace opdock::internal {
namespace {

std::vector<Fusion::Part> PartsOf(const Step& step) {
  return step.fusion != nullptr ? step.fusion->parts
                                : std::vector<Fusion::Part>{{step.node, step.name}};
}

void AddOnce(std::vector<std::string>& list, const std::string& item) {
  if (std::ranges::count(list, item) == 0) list.push_back(item);
}

// One side of a row.
struct Share {
  std::multiset<const Plugin*> builds;  // one for each kernel
  std::vector<std::string> plugins;
  std::vector<std::string> ops;
  std::chrono::nanoseconds time{};
  int64_t calls = 0;
  double difference = 0;
};

}  // namespace

Tally::Entry& Tally::EntryOf(const Step& step) {
  const auto [position, is_new] = positions_.try_emplace(&step, entries_.size());
  if (is_new) entries_.push_back({&step});
  return entries_[position->second];
}

void Tally::Add(const Step& step, std::chrono::nanoseconds time) {
  Entry& entry = EntryOf(step);
  ++entry.calls;
  entry.time += time;
}

void Tally::Add(const Step& step, double difference) {
  Entry& entry = EntryOf(step);
  entry.difference = std::max(entry.difference, difference);
}

std::vector<OpComparison> Tally::Pair(const Tally& active, const Tally& candidate) {
  const std::array sides = {&active, &candidate};
  std::unordered_map<std::string, size_t> numbers;
  for (const Tally* side : sides) {
    for (const Entry& entry : side->entries_) {
      for (const Fusion::Part& part : PartsOf(*entry.step))
        numbers.try_emplace(part.name, numbers.size());
    }
  }
  boost::disjoint_sets_with_storage<> groups(numbers.size());
  for (const Tally* side : sides) {
    for (const Entry& entry : side->entries_) {
      for (const Fusion::Part& part : PartsOf(*entry.step))
        groups.union_set(numbers[part.name], numbers[entry.step->name]);
    }
  }
  std::map<size_t, std::array<Share, 2>> shares;
  for (size_t side = 0; side < sides.size(); ++side) {
    for (const Entry& entry : sides[side]->entries_) {
      Share& share = shares[groups.find_set(numbers[entry.step->name])][side];
      share.builds.insert(entry.step->kernel->plugin);
      AddOnce(share.plugins, entry.step->kernel->plugin->name());
      for (const Fusion::Part& part : PartsOf(*entry.step)) AddOnce(share.ops, part.node->op_name);
      share.time += entry.time;
      share.calls = std::max(share.calls, entry.calls);
      share.difference = std::max(share.difference, entry.difference);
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

}  // namespace opdock::internal
