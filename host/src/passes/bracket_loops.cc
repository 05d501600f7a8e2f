// Makes each loop of Enter, Merge, Switch, NextIteration and Exit nodes look like one item from
// outside, so that its own items can be ordered together and repeated by one jump.
//
// Needs: each item's `loop`. Gives: a start and an end item for each loop. All that the loop reads
// comes before its start, its own items come between the two, and its readers come after its end.

#include "passes/passes.h"

namespace opdock::internal {

void BracketLoops(const Planner& /*planner*/, WorkGraph& graph) {
  const int original_count = static_cast<int>(graph.items.size());
  for (size_t id = 1; id < graph.loops.size(); ++id) {
    Loop& loop = graph.loops[id];
    loop.start = static_cast<int>(graph.items.size());
    loop.end = loop.start + 1;
    graph.items.push_back({.kind = Kind::kLoopStart, .loop = loop.parent});
    graph.items.push_back({.kind = Kind::kLoopEnd, .after = {loop.start}, .loop = loop.parent});
    graph.items.back().entered = static_cast<int>(id);
  }
  const auto encloses = [&](int outer, int inner) {
    while (inner != outer && inner != kNoLoop) inner = graph.loops[inner].parent;
    return inner == outer;
  };
  for (int i = 0; i < original_count; ++i) {
    // An edge out of a loop leaves from its end, and an edge into a loop arrives at its start.
    std::vector<std::pair<int, int>> edges;
    graph.items[i].ForEachPredecessor([&](int from) {
      int to = i;
      while (!encloses(graph.items[from].loop, graph.items[i].loop)) {
        from = graph.loops[graph.items[from].loop].end;
      }
      while (graph.items[to].loop != graph.items[from].loop) {
        to = graph.loops[graph.items[to].loop].start;
      }
      if (to != i || from >= original_count) edges.emplace_back(from, to);
    });
    for (const auto& [from, to] : edges) graph.items[to].after.push_back(from);
  }
  for (int i = 0; i < std::ssize(graph.items); ++i) {
    if (graph.items[i].loop == kNoLoop) continue;
    const Loop& loop = graph.loops[graph.items[i].loop];
    graph.items[i].after.push_back(loop.start);
    graph.items[loop.end].after.push_back(i);
  }
}

}  // namespace opdock::internal
