// Optimizers that are spelled as element-wise nodes and assignments, each as one pass in place.
#include "common/find_updates.h"
#include "fusion/chain.h"

namespace gpu {

void FuseUpdates(Fuser& fuser) {
  const od::Subgraph& graph = fuser.graph();
  const common::UpdateLimits limits{
      .computes = [&](int node) { return FitsChain(fuser, node); },
      .cost = [](const od::Node& node) { return std::max(node.input_count() - 1, 1); },
      .most_cost = Program::kMaxLength / 2};
  for (const std::vector<int>& nodes : common::FindUpdates(fuser, limits)) ClaimChain(fuser, nodes);

  // A variable that took over the memory of its new value would move in every run, and no run would
  // repeat. So what the GPU has computed is copied into it.
  for (int node = 0; node < graph.size(); ++node) {
    const od::Node view = graph.node(node);
    if (!fuser.is_free(node) || view.op() != "AssignVariableOp" || !common::IsAssignment(view))
      continue;
    const int source = graph.source(node, 1).node;
    if (source < 0 || fuser.is_frozen(source)) continue;
    if (FitsChain(fuser, source) || graph.node(source).op().starts_with("FusedBatchNorm"))
      ClaimChain(fuser, {&node, 1});
  }
}

}  // namespace gpu
