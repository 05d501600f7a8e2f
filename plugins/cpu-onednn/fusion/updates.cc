// Each of the updates that common/find_updates.h describes becomes a formula.

#include "common/find_updates.h"
#include "fusion/formula_builder.h"

namespace tuned {

void FuseUpdates(Fuser& fuser) {
  const od::Subgraph& graph = fuser.graph();
  const auto computes = [&](int node) {
    return HasFormula(fuser, node) && !Formula::IsSelect(graph.node(node));
  };
  const common::UpdateLimits limits{computes, Formula::MostValuesOf, Formula::kMostValues};
  for (const std::vector<int>& nodes : common::FindUpdates(fuser, limits)) {
    Draft draft(graph);
    FormulaBuilder builder(fuser, draft);
    for (const int node : nodes) {
      if (common::IsAssignment(graph.node(node))) {
        builder.AddAssignment(node);
      } else if (common::IsRead(graph.node(node))) {
        builder.AddRead(node);
      } else {
        builder.Add(node);
      }
    }
    fuser.Claim(draft, Evaluator(std::move(builder).Finish(), fuser.context()));
  }
}

}  // namespace tuned
