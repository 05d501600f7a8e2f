// From checked nodes back to definitions.
#pragma once

#include <opdock/graph.h>

#include "ir/library.h"

namespace opdock::internal {

NodeDefinition ExportNode(const Node& node);
// With the library's functions. These two need its mutex.
GraphDefinition ExportGraph(const NodeSet& nodes);
int OldestProducer(const NodeSet& nodes);

// A function, still without a name, of the nodes between `arguments` and `results`.
FunctionDefinition ExportFunction(std::span<const Edge> arguments, std::span<const Edge> results,
                                  std::span<const Node* const> effects);
// The same, with its name, for a part of `nodes`. Throws if the spec names another graph's.
FunctionDefinition ExportFunction(const NodeSet& nodes, const FunctionSpec& spec);

}  // namespace opdock::internal
