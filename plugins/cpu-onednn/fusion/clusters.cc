// A node's *depth* counts the edges on its longest way back that no formula can hold. Connected
// nodes of one depth make a cluster, so no path leaves a cluster and returns. That puts each node
// as early as it can be. A cluster that only one other reads then moves into that one, which saves
// storing its results. What derives from weights alone stays apart, for the host to compute once.

#include "fusion/clusters.h"

#include <numeric>

#include "fusion/formula_builder.h"
#include "fusion/summaries.h"

namespace tuned {
namespace {

enum class Role : uint8_t {
  kOutside,
  kSplit,  // takes its input from memory
  kBroadcast,
  kElementwise,
  kMask,
  kReduction,  // gives its output only when all is done
};

Role RoleOf(const Fuser& fuser, int node) {
  if (!fuser.is_free(node)) return Role::kOutside;
  if (HasFormula(fuser, node)) return Role::kElementwise;
  if (SplitsForFormulas(fuser, node)) return Role::kSplit;
  if (BroadcastsForFormulas(fuser, node)) return Role::kBroadcast;
  if (SelectOf(fuser, node) != kNone || MakesMaskForAny(fuser, node)) return Role::kMask;
  return ReducesForFormulas(fuser, node) ? Role::kReduction : Role::kOutside;
}

class Clusters {
 public:
  explicit Clusters(const Fuser& fuser)
      : fuser_(fuser),
        graph_(fuser.graph()),
        roles_(graph_.size()),
        depths_(graph_.size()),
        parents_(graph_.size()) {
    std::iota(parents_.begin(), parents_.end(), 0);
    for (int node = 0; node < graph_.size(); ++node) Place(node);
    Postpone();
    for (int node = 0; node < graph_.size(); ++node) {
      if (IsLastReasonToStore(node)) {
        roles_[node] = Role::kReduction;
        parents_[node] = Root(graph_.source(node, 0).node);
      }
    }
  }

  std::vector<std::vector<int>> Members(bool with_masks) {
    std::vector<std::vector<int>> clusters(graph_.size());
    for (int node = 0; node < graph_.size(); ++node) {
      if (roles_[node] != Role::kOutside && (with_masks || roles_[node] != Role::kMask))
        clusters[Root(node)].push_back(node);
    }
    std::erase_if(clusters, [](const std::vector<int>& nodes) { return nodes.empty(); });
    return clusters;
  }

 private:
  int Root(int node) {
    while (parents_[node] != node) node = parents_[node] = parents_[parents_[node]];
    return node;
  }

  bool CanHold(int source, int reader) const {
    return roles_[source] != Role::kOutside && roles_[source] != Role::kReduction &&
           roles_[reader] != Role::kOutside && roles_[reader] != Role::kSplit &&
           fuser_.is_frozen(source) == fuser_.is_frozen(reader);
  }

  void Place(int node) {
    roles_[node] = RoleOf(fuser_, node);
    const auto joins = [&](int source) {
      return CanHold(source, node) && graph_.phase(source) == graph_.phase(node);
    };
    const auto for_each_source = [&](const auto& visit) {
      for (int i = 0; i < graph_.node(node).input_count(); ++i) {
        if (const int source = graph_.source(node, i).node; source >= 0) visit(source);
      }
      for (const int source : graph_.controls(node)) {
        if (source >= 0) visit(source);
      }
    };
    for_each_source([&](int source) {
      if (fuser_.is_frozen(source) == fuser_.is_frozen(node))
        depths_[node] = std::max(depths_[node], depths_[source] + (joins(source) ? 0 : 1));
    });
    for_each_source([&](int source) {
      if (joins(source) && depths_[source] == depths_[node]) parents_[Root(source)] = Root(node);
    });
  }

  // The one other cluster that follows these nodes, if it can hold them. Else kNone.
  int SoleSuccessor(std::span<const int> nodes) {
    const int own = Root(nodes[0]);
    int successor = kNone;
    for (const int node : nodes) {
      if (roles_[node] == Role::kSplit || !fuser_.IsReadOnlyByNodes(node)) return kNone;
      for (const std::vector<int>* later : {&fuser_.readers(node), &fuser_.followers(node)}) {
        for (const int reader : *later) {
          if (!CanHold(node, reader)) return kNone;
          if (Root(reader) == own || Root(reader) == successor) continue;
          if (std::exchange(successor, Root(reader)) != kNone) return kNone;
        }
      }
    }
    return successor;
  }

  void Postpone() {
    std::vector<std::vector<int>> clusters = Members(true);
    std::ranges::stable_sort(clusters, std::greater(),
                             [&](const std::vector<int>& nodes) { return depths_[nodes[0]]; });
    for (const std::vector<int>& nodes : clusters) {
      if (const int successor = SoleSuccessor(nodes); successor != kNone)
        parents_[Root(nodes[0])] = successor;
    }
  }

  // Whether this is a Shape, and all other readers of its input are in that one's cluster.
  bool IsLastReasonToStore(int node) {
    const od::Node view = graph_.node(node);
    if (view.op() != "Shape" || !fuser_.is_free(node) || view.output(0).dtype() != OD_INT32 ||
        !graph_.controls(node).empty() || !fuser_.Uses("summary"))
      return false;
    const int source = graph_.source(node, 0).node;
    return source >= 0 && roles_[source] == Role::kElementwise && !fuser_.is_frozen(source) &&
           fuser_.IsReadOnlyByNodes(source) && fuser_.readers(source).size() > 1 &&
           std::ranges::all_of(fuser_.readers(source), [&](int reader) {
             return reader == node || Root(reader) == Root(source);
           });
  }

  const Fuser& fuser_;
  const od::Subgraph& graph_;
  std::vector<Role> roles_;
  std::vector<int> depths_;
  std::vector<int> parents_;  // of a union-find forest
};

}  // namespace

std::vector<std::vector<int>> FindClusters(const Fuser& fuser) {
  return Clusters(fuser).Members(false);
}

}  // namespace tuned
