// What a Graph owns.
#pragma once

#include <opdock/graph.h>

#include "ir/library.h"

namespace opdock::internal {

class GraphState {
 public:
  explicit GraphState(std::shared_ptr<Registry> registry) : library(std::move(registry)) {}

  static GraphState& Of(const Graph& graph) { return *graph.state_; }
  // A graph without nodes, on the same runtime.
  static Graph EmptyLike(Graph graph) {
    graph.state_ = std::make_shared<GraphState>(graph.state_->library.shared_registry());
    return graph;
  }

  // Runs `change` under the graph's lock. If it throws, the graph is as it was.
  template <class Change>
  auto Atomically(const Change& change) {
    const MutexLock lock(library.mutex);
    const int size = nodes.size();
    const Library::Mark mark = library.mark();
    try {
      return change();
    } catch (...) {
      nodes.Truncate(size);
      library.RollBack(mark);
      throw;
    }
  }

  Library library;
  NodeSet nodes{library};
};

inline Edge EdgeOf(Output output) { return {output.operation().node(), output.index()}; }

inline std::vector<Edge> EdgesOf(std::span<const Output> outputs) {
  std::vector<Edge> edges(outputs.size());
  std::ranges::transform(outputs, edges.begin(), EdgeOf);
  return edges;
}

inline std::vector<const Node*> NodesOf(std::span<const Operation> operations) {
  std::vector<const Node*> nodes(operations.size());
  std::ranges::transform(operations, nodes.begin(), &Operation::node);
  return nodes;
}

}  // namespace opdock::internal
