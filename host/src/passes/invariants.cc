// Finds the work that need not be done in every run. This is opdock's constant folding.
//
// Needs: `order`, and kernels. Gives: `is_invariant` on each pure item whose inputs derive from
// constants, from shapes, and from variables that this plan only reads.
//
// Nothing is computed here. The executor keeps such an item's outputs, and runs it again only when
// an input has changed. So the mark is a guess about cost, and a wrong one cannot change a result.

#include "passes/passes.h"

namespace opdock::internal {

void MarkInvariants(const Planner& planner, WorkGraph& graph) {
  if (planner.rehearses) return;
  const std::set<int> written = graph.WrittenHandles();
  const auto seldom_changes = [&](const Input& input) {
    const Item& source = graph.items[input.source.item];
    if (input.reads_ref) return source.inputs.empty() && !written.contains(input.source.item);
    return source.kind == Kind::kConstant || source.is_invariant;
  };
  for (const int index : graph.order) {
    Item& item = graph.items[index];
    if (item.may_be_dead) continue;
    if (item.reads_variable()) {
      item.is_invariant = !written.contains(item.inputs[0].source.item);
    } else if (item.is_pure()) {
      item.is_invariant =
          item.residence.reads_only_shapes || std::ranges::all_of(item.inputs, seldom_changes);
    }
  }
}

}  // namespace opdock::internal
