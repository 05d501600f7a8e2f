// From definitions to checked nodes. These need the library's mutex, and the caller undoes a
// failure.
#pragma once

#include <opdock/graph.h>

#include "ir/library.h"

namespace opdock::internal {

// Adds a graph's functions and nodes.
ImportResults ImportGraph(NodeSet& nodes, const GraphDefinition& graph,
                          const ImportOptions& options);
// The same for the graph of a model's file, whose signatures name the tensors `named_outputs`.
void ImportModelGraph(NodeSet& nodes, const GraphDefinition& graph,
                      std::span<const std::string> named_outputs);
// Fills in a body that has its arguments already. `attrs` are those of the call.
void ImportBody(const FunctionDefinition& function, const Attrs& attrs, bool is_from_model,
                Body& body);

// Splits "node:index" or "node". The index is negative if it is malformed.
std::pair<std::string_view, int> SplitOutputName(std::string_view name);

}  // namespace opdock::internal
