// Cuts a claimer's subgraph into the largest groups of supported nodes that can each run as one.
#pragma once

#include <opdock/plugin/subgraph.hpp>

#include <functional>
#include <map>

namespace od {

using Group = std::vector<int32_t>;  // numbers of nodes, in rising order

// Whether all that the node reads is frozen. The host then computes it once, and a claim that takes
// its result gets that as a constant.
inline bool IsFoldable(Subgraph graph, int node) {
  const int count = graph.node(node).input_count();
  for (int input = 0; input < count; ++input) {
    if (!graph.is_frozen(node, input)) return false;
  }
  return count > 0;
}

// The claimable nodes for which `supports` holds, in as few groups as the graph allows. No path
// leaves a group and comes back. It takes time linear in the size of the graph.
//
// A node's *level* is the greatest number of times that a path to it steps from a supported node to
// another. Every path that leaves a level thus ends on a higher one, so each level is a group.
// Paths that the subgraph does not show raise the phase in the same way.
inline std::vector<Group> Partition(Subgraph graph, const std::function<bool(int)>& supports) {
  std::vector<bool> is_supported(graph.size());
  std::vector<int> levels(graph.size());
  std::map<std::pair<int, int>, Group> groups;  // by phase and level
  for (int node = 0; node < graph.size(); ++node) {
    is_supported[node] = graph.claimable(node) && supports(node);
    const auto follow = [&](int earlier) {
      if (earlier < 0 || graph.phase(earlier) != graph.phase(node)) return;
      const bool leaves = is_supported[earlier] && !is_supported[node];
      levels[node] = std::max(levels[node], levels[earlier] + (leaves ? 1 : 0));
    };
    for (int i = 0; i < graph.node(node).input_count(); ++i) follow(graph.source(node, i).node);
    for (const int32_t control : graph.controls(node)) follow(control);
    if (is_supported[node]) groups[{graph.phase(node), levels[node]}].push_back(node);
  }
  std::vector<Group> in_order;
  in_order.reserve(groups.size());
  for (auto& [key, group] : groups) in_order.push_back(std::move(group));
  return in_order;
}

// The group with its boundary: each tensor that enters it, once, and each that is read outside.
inline Subgraph::Selection Select(Subgraph graph, const Group& group) {
  Subgraph::Selection selection{group, {}, {}};
  std::map<std::pair<int, int>, int> reads;  // by the group, of each tensor
  for (const int32_t node : group) {
    for (int input = 0; input < graph.node(node).input_count(); ++input) {
      const od_edge source = graph.source(node, input);
      const bool is_first = reads[{source.node, source.index}]++ == 0;
      if (is_first && !std::ranges::binary_search(group, source.node))
        selection.inputs.push_back({node, input});
    }
  }
  for (const int32_t node : group) {
    for (int output = 0; output < graph.node(node).output_count(); ++output) {
      if (graph.use_count({node, output}) > reads[{node, output}])
        selection.outputs.push_back({node, output});
    }
  }
  return selection;
}

namespace detail {

// Its unconnected parts or, if it is all one, its earlier and its later half.
inline std::vector<Group> Split(Subgraph graph, const Group& group) {
  std::map<int32_t, int32_t> parents;  // a union-find forest
  const auto root = [&](int32_t node) {
    while (parents[node] != node) node = parents[node] = parents[parents[node]];
    return node;
  };
  for (const int32_t node : group) {
    parents[node] = node;
    const auto join = [&](int32_t earlier) {
      if (parents.contains(earlier)) parents[root(node)] = root(earlier);
    };
    for (int i = 0; i < graph.node(node).input_count(); ++i) join(graph.source(node, i).node);
    for (const int32_t control : graph.controls(node)) join(control);
  }
  std::map<int32_t, Group> by_root;
  for (const int32_t node : group) by_root[root(node)].push_back(node);
  const auto middle = group.begin() + std::ssize(group) / 2;
  if (by_root.size() == 1) return {{group.begin(), middle}, {middle, group.end()}};
  std::vector<Group> parts;
  parts.reserve(by_root.size());
  for (auto& [first, part] : by_root) parts.push_back(std::move(part));
  return parts;
}

}  // namespace detail

// Hands each group of at least `least_nodes` to `claim`, which returns whether the host took it.
// The host refuses one that spans two branches or two devices, and its parts are then offered
// instead.
inline void ClaimGroups(Subgraph graph, std::vector<Group> groups, size_t least_nodes,
                        const std::function<bool(const Subgraph::Selection&)>& claim) {
  while (!groups.empty()) {
    const Group group = std::move(groups.back());
    groups.pop_back();
    if (group.size() < least_nodes || claim(Select(graph, group)) || group.size() == 1) continue;
    for (Group& part : detail::Split(graph, group)) groups.push_back(std::move(part));
  }
}

}  // namespace od
