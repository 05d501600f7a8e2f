// Turns a claim back into its nodes.
//
// Needs: a complete fusion. Gives: items that are ready to be placed, and that nobody may claim.
// They run in the order in which the plan had them, which keeps their control edges.

#include "passes/passes.h"

namespace opdock::internal {

WorkGraph PlainNodesOf(const Fusion& fusion) {
  assert(fusion.is_complete());
  WorkGraph graph{.allows_claims = false, .feed_count = static_cast<int>(fusion.is_frozen.size())};
  for (int i = 0; i < graph.feed_count; ++i) {
    graph.items.push_back({.kind = Kind::kFeed, .outputs = {DType::kNone}});
  }
  for (const Node* constant : fusion.constants) {
    graph.items.push_back({.kind = Kind::kConstant,
                           .node = constant,
                           .name = constant->name,
                           .outputs = {constant->outputs[0].dtype}});
  }
  const int first_part = static_cast<int>(graph.items.size());
  for (const Fusion::Part& part : fusion.parts) {
    Item item{.kind = Kind::kKernel,
              .node = part.node,
              .name = part.name,
              .inputs = part.inputs,
              .overridden = part.overridden,
              .outputs = part.outputs};
    for (Input& input : item.inputs) {
      Port& source = input.source;
      if (source.item >= 0) {
        source.item += first_part;
        continue;
      }
      input.reads_ref = false;  // the claim's step has read it
      source = {source.index + (source.item == Fusion::kConstant ? graph.feed_count : 0), 0};
    }
    const int index = static_cast<int>(graph.items.size());
    if (index > first_part) item.after = {index - 1};
    graph.items.push_back(std::move(item));
  }
  graph.targets = {static_cast<int>(graph.items.size()) - 1};
  for (const Port& output : fusion.outputs) {
    graph.fetches.push_back({first_part + output.item, output.index});
    graph.request.fetches.push_back({fusion.parts[output.item].node, output.index});
  }
  return graph;
}

}  // namespace opdock::internal
