// Connected element-wise nodes as one pass over memory. A Split before them costs nothing, which
// makes the gates of an LSTM cell one kernel.

#include "fusion/clusters.h"
#include "fusion/formula_builder.h"

namespace tuned {
namespace {

bool IsSummary(const od::Node& node) {
  const std::string_view op = node.op();
  return op == "Sum" || op == "Mean" || op == "Any" || op == "Shape";
}

// With those of the masks that it brings along.
int MostValuesWithMasks(const od::Node& node) {
  if (node.op() == "Any") return 8 * Formula::MostValuesOf(node);
  return Formula::MostValuesOf(node) * (Formula::IsSelect(node) ? 2 : 1) + node.output_count();
}

// Claims some of the first nodes as one formula, and returns how many it is done with.
size_t FuseFirst(Fuser& fuser, std::span<const int> nodes) {
  const od::Subgraph& graph = fuser.graph();
  const auto is_split = [&](int node) { return graph.node(node).op() == "Split"; };
  size_t count = 0;
  for (int values = 0; count < nodes.size(); ++count) {
    values += MostValuesWithMasks(graph.node(nodes[count]));
    if (values > Formula::kMostValues) break;
  }
  nodes = nodes.first(count);

  Draft draft(graph);
  FormulaBuilder builder(fuser, draft);
  for (const int node : nodes) {
    const auto is_among_nodes = [&](int reader) {
      return std::ranges::binary_search(nodes, reader);
    };
    if (IsSummary(graph.node(node))) {
      builder.AddSummary(node);
    } else if (!is_split(node)) {
      builder.Add(node);
    } else if (std::ranges::all_of(fuser.readers(node), is_among_nodes)) {
      builder.AddSplit(node);
    }
  }
  // One node with one operation has a kernel of its own.
  const std::string_view op = graph.node(nodes[0]).op();
  if (draft.selection().nodes.size() <= 1 && op != "Pow" && !op.starts_with("FusedBatchNorm"))
    return count;
  Formula formula = std::move(builder).Finish();
  if (fuser.Claim(draft, Evaluator(std::move(formula), fuser.context())) || count == 1)
    return count;
  // The host may know of control edges that keep these nodes apart.
  return FuseFirst(fuser, nodes.first(count / 2));
}

}  // namespace

void FuseFormulas(Fuser& fuser) {
  for (const std::vector<int>& cluster : FindClusters(fuser)) {
    for (std::span rest(cluster); !rest.empty();) rest = rest.subspan(FuseFirst(fuser, rest));
  }
}

}  // namespace tuned
