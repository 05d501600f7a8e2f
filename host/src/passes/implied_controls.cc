// Drops the control edges that say nothing new.
//
// Needs: no kernels yet. Gives: the same graph, without the joins for which an item waits although
// it reads, through other kernels, all that they wait for.
//
// A custom gradient leaves such a join behind, as Keras's swish does. It would keep a claimer from
// taking the nodes on both sides of it.

#include "passes/passes.h"

namespace opdock::internal {
namespace {

constexpr size_t kLongestSearch = 32;  // bounds the planning time

// Some of the items that must have run, and be live, for this one to run.
std::vector<int> NearSources(const WorkGraph& graph, int item) {
  std::vector<int> sources = {item};
  for (size_t next = 0; next < sources.size(); ++next) {
    const Item& reader = graph.items[sources[next]];
    if (reader.kind != Kind::kKernel) continue;
    for (const Input& input : reader.inputs) {
      if (sources.size() == kLongestSearch) return sources;
      if (std::ranges::count(sources, input.source.item) == 0) sources.push_back(input.source.item);
    }
  }
  return sources;
}

}  // namespace

void DropImpliedControls(const Planner& /*planner*/, WorkGraph& graph) {
  for (int i = 0; i < std::ssize(graph.items); ++i) {
    Item& item = graph.items[i];
    if (item.kind != Kind::kKernel || item.controls.empty()) continue;
    const std::vector<int> sources = NearSources(graph, i);
    const auto is_awaited_anyway = [&](int earlier) {
      return graph.items[earlier].kind == Kind::kConstant ||
             std::ranges::count(sources, earlier) > 0;
    };
    std::erase_if(item.controls, [&](int control) {
      const Item& join = graph.items[control];
      return join.kind == Kind::kJoin && join.inputs.empty() && join.after.empty() &&
             !join.may_be_dead && std::ranges::all_of(join.controls, is_awaited_anyway);
    });
  }
  graph.Prune();
}

}  // namespace opdock::internal
