// Finds the weights, and all that derives from them alone.
//
// Needs: producers before their consumers. Gives: `is_frozen` on each input that is a constant, a
// variable that this plan does not write, or an output of a pure item with only such inputs.
//
// Claimers are told so. Another run may still change such a variable, so whoever keeps what it made
// of a frozen tensor checks the tensor's stamp.

#include "passes/passes.h"

namespace opdock::internal {

void MarkFrozen(const Planner& /*planner*/, WorkGraph& graph) {
  const std::set<int> written = graph.WrittenHandles();
  std::vector<bool> gives_frozen(graph.items.size());
  for (size_t i = 0; i < graph.items.size(); ++i) {
    Item& item = graph.items[i];
    for (Input& input : item.inputs) {
      const int source = input.source.item;
      const bool is_unwritten_ref =
          input.reads_ref && graph.items[source].inputs.empty() && !written.contains(source);
      input.is_frozen = gives_frozen[source] || is_unwritten_ref;
    }
    if (item.reads_variable()) {
      gives_frozen[i] = !written.contains(item.inputs[0].source.item);
    } else {
      gives_frozen[i] = item.kind == Kind::kConstant ||
                        (item.is_pure() && std::ranges::all_of(item.inputs, &Input::is_frozen));
    }
  }
}

}  // namespace opdock::internal
