// Divides the element-wise nodes into chains, each of which is one pass over memory.
//
// A chain runs where its last node stands in the graph's order. Going backwards, a node joins the
// first thing that waits for it, if that is a chain. All else that waits for it comes later, so no
// path leaves a chain and returns.
#include "common/static_shapes.h"
#include "fusion/chain.h"

namespace gpu {
namespace {

// For each node, the last node of its chain, or kNone.
std::vector<int> FindChains(const Fuser& fuser) {
  const od::Subgraph& graph = fuser.graph();
  std::vector<int> last_of(graph.size(), kNone);
  const auto place_of = [&](int node) { return last_of[node] != kNone ? last_of[node] : node; };
  for (int node = graph.size(); node-- > 0;) {
    if (!FitsChain(fuser, node)) continue;
    last_of[node] = node;
    int first = graph.size();
    for (const int reader : fuser.readers(node)) first = std::min(first, place_of(reader));
    for (const int follower : fuser.followers(node)) first = std::min(first, place_of(follower));
    // The host computes what is frozen only once.
    if (first == graph.size() || last_of[first] == kNone ||
        graph.phase(first) != graph.phase(node) || fuser.is_frozen(first) != fuser.is_frozen(node))
      continue;

    // A small tensor would be computed again for each element of a large one.
    bool is_read = false;
    bool is_enlarged = false;
    for (const int reader : fuser.readers(node)) {
      for (int i = 0; last_of[reader] == first && i < graph.node(reader).input_count(); ++i) {
        if (graph.source(reader, i).node != node) continue;
        is_read = true;
        is_enlarged |= common::LooksEnlarged(graph.node(reader), i);
      }
    }
    if (is_read && !is_enlarged) last_of[node] = first;
  }
  return last_of;
}

void ClaimInParts(Fuser& fuser, std::span<const int> nodes) {
  if (nodes.size() == 1) {
    // Other single nodes have kernels of their own.
    if (fuser.graph().node(nodes[0]).op().starts_with("Logical")) ClaimChain(fuser, nodes);
    return;
  }
  if (nodes.size() <= Program::kMaxLength && ClaimChain(fuser, nodes)) return;
  ClaimInParts(fuser, nodes.first(nodes.size() / 2));
  ClaimInParts(fuser, nodes.subspan(nodes.size() / 2));
}

}  // namespace

void FuseFormulas(Fuser& fuser) {
  std::map<int, std::vector<int>> chains;
  for (int node = 0; const int last : FindChains(fuser)) {
    if (last != kNone) chains[last].push_back(node);
    ++node;
  }
  for (const auto& [last, nodes] : chains) ClaimInParts(fuser, nodes);
}

}  // namespace gpu
