// An item needs the conditions of all its inputs, and each side of a Switch adds one. A Merge of
// the two sides of one predicate takes that condition away again. Whatever is harder to describe
// gets a condition of its own, which is safe: it then counts as living together with nothing before
// it.

#include "passes/place/liveness.h"

namespace opdock::internal {
namespace {

// A longer list is replaced by one condition of the item's own, which keeps planning linear.
constexpr size_t kMostConditions = 16;

// Conditions 2n and 2n + 1 are the two sides of one predicate.
class Numbering {
 public:
  int OfBranch(Port predicate, int side) { return Of(predicate) + side; }
  int OfLoop(int loop) { return Of({loop, -1}); }
  int OfItem(int item) { return Of({item, -2}); }
  int OfChoice(Port choice) { return Of({choice.item, -3 - choice.index}); }

 private:
  int Of(Port key) { return numbers_.try_emplace(key, 2 * numbers_.size()).first->second; }

  std::map<Port, int> numbers_;
};

// What holds if either list does, provided that they differ only in the side of one predicate.
std::optional<Conditions> Either(const Conditions& a, const Conditions& b) {
  Conditions common;
  Conditions rest;
  std::ranges::set_intersection(a, b, std::back_inserter(common));
  std::ranges::set_symmetric_difference(a, b, std::back_inserter(rest));
  const bool are_opposite = a.size() == b.size() && rest.size() == 2 && rest[0] / 2 == rest[1] / 2;
  if (!are_opposite) return std::nullopt;
  return common;
}

}  // namespace

void Include(Conditions& conditions, const Conditions& more) {
  if (more.empty() || conditions == more) return;
  Conditions both;
  std::ranges::set_union(conditions, more, std::back_inserter(both));
  conditions = std::move(both);
}

std::vector<Conditions> FindConditions(const WorkGraph& graph) {
  std::vector<Conditions> all(graph.items.size());
  Numbering numbering;
  const auto of_output = [&](Port port) {
    const Item& source = graph.items[port.item];
    Conditions conditions = all[port.item];
    if (source.kind == Kind::kSwitch)
      Include(conditions, {numbering.OfBranch(source.inputs[1].source, port.index)});
    if (source.kind == Kind::kChoose) Include(conditions, {numbering.OfChoice(port)});
    return conditions;
  };
  for (int i = 0; i < std::ssize(graph.items); ++i) {
    const Item& item = graph.items[i];
    if (!item.outputs_may_be_dead()) continue;
    const Conditions own = {numbering.OfItem(i)};
    const bool closes_loop =
        item.kind == Kind::kMerge &&
        std::ranges::any_of(item.inputs, [&](const Input& input) { return input.source.item > i; });
    // A loop's variables and constants all enter it, or none does.
    if (closes_loop || (item.kind == Kind::kEnter && IsLoopConstant(*item.node))) {
      all[i] = {numbering.OfLoop(graph.OutputLoop(i))};
    } else if (item.kind == Kind::kMerge && item.inputs.size() == 2) {
      all[i] =
          Either(of_output(item.inputs[0].source), of_output(item.inputs[1].source)).value_or(own);
    } else if (item.kind == Kind::kMerge || item.kind == Kind::kEnter || item.kind == Kind::kExit ||
               item.kind == Kind::kNextIteration) {
      all[i] = own;
    } else {
      for (const Input& input : item.inputs) Include(all[i], of_output(input.source));
      for (const int control : item.controls) Include(all[i], all[control]);
      if (all[i].size() > kMostConditions) all[i] = own;
    }
  }
  return all;
}

}  // namespace opdock::internal
