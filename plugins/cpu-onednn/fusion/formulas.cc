// Connected element-wise nodes as one pass over memory. A Split before them costs nothing, which
// makes the gates of an LSTM cell one kernel.

#include <numeric>

#include "fusion/formula_builder.h"

namespace tuned {
namespace {

// Connected element-wise nodes that have equally many other nodes on their longest way back, so
// that no path leaves a cluster and returns. What derives from weights alone stays apart, for the
// host to compute once.
std::vector<std::vector<int>> FindClusters(const Fuser& fuser) {
  const od::Subgraph& graph = fuser.graph();
  std::vector<int> depth(graph.size());
  std::vector<bool> is_member(graph.size());
  std::vector<int> parent(graph.size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](int node) {
    while (parent[node] != node) node = parent[node] = parent[parent[node]];
    return node;
  };
  for (int node = 0; node < graph.size(); ++node) {
    const bool is_split = SplitsForFormulas(fuser, node);
    is_member[node] = is_split || HasFormula(fuser, node) || SelectOf(fuser, node) != kNone;
    // A Split takes its input from memory, so it starts a cluster.
    const auto joins = [&](int source) {
      return is_member[node] && !is_split && is_member[source] &&
             fuser.is_frozen(node) == fuser.is_frozen(source);
    };
    const auto for_each_source = [&](const auto& visit) {
      for (int i = 0; i < graph.node(node).input_count(); ++i) {
        if (const int source = graph.source(node, i).node; source >= 0) visit(source);
      }
    };
    for_each_source([&](int source) {
      if (fuser.is_frozen(source) == fuser.is_frozen(node))
        depth[node] = std::max(depth[node], depth[source] + (joins(source) ? 0 : 1));
    });
    for_each_source([&](int source) {
      if (joins(source) && depth[source] == depth[node]) parent[root(source)] = root(node);
    });
  }
  std::vector<std::vector<int>> clusters(graph.size());
  for (int node = 0; node < graph.size(); ++node) {
    if (is_member[node] && !Formula::IsComparison(graph.node(node)))
      clusters[root(node)].push_back(node);
  }
  return clusters;
}

// Claims some of the first nodes as one formula, and returns how many it is done with.
size_t FuseFirst(Fuser& fuser, std::span<const int> nodes) {
  const od::Subgraph& graph = fuser.graph();
  const auto is_split = [&](int node) { return graph.node(node).op() == "Split"; };
  size_t count = 0;
  for (int values = 0; count < nodes.size(); ++count) {
    const od::Node node = graph.node(nodes[count]);
    values += Formula::MostValuesOf(node) * (Formula::IsSelect(node) ? 2 : 1) + node.output_count();
    if (values > Formula::kMostValues) break;
  }
  nodes = nodes.first(count);

  Draft draft(graph);
  FormulaBuilder builder(fuser, draft);
  for (const int node : nodes) {
    const auto is_among_nodes = [&](int reader) {
      return std::ranges::binary_search(nodes, reader);
    };
    if (!is_split(node)) {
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
