// GraphDefs and FunctionDefs, in and out.
#pragma once

#include <opdock/graph.h>

#include "ir/library.h"

namespace opdock::proto {
class Node;  // NOLINT(bugprone-forward-declaration-namespace)
}

namespace opdock::internal {

// Adds a GraphDef's functions and nodes. The caller undoes a failure.
ImportResults ImportGraph(NodeSet& nodes, std::string_view graph_def, const ImportOptions& options);
// The same for the graph of a model's file, whose signatures name the tensors `named_outputs`.
void ImportModelGraph(NodeSet& nodes, const proto::Graph& graph,
                      std::span<const std::string> named_outputs);
// Fills in a body that has its arguments already.
void ImportBody(const proto::Function& function, const Signature& signature, const Attrs& attrs,
                bool is_from_model, Body& body);

int OldestProducer(const NodeSet& nodes);
void ExportNode(const Node& node, proto::Node& def);
std::string ExportGraph(const NodeSet& nodes, GraphFormat format);
// A function, still without a name, of the nodes between `arguments` and `results`.
proto::Function ExportFunction(std::span<const Edge> arguments, std::span<const Edge> results,
                               std::span<const Node* const> effects);
// Adds such a function to `library`, with those that `source` holds.
void AddFunction(Library& library, Library& source, const std::string& name,
                 std::span<const Edge> arguments, std::span<const Edge> results,
                 std::span<const Node* const> effects);

// Splits "node:index" or "node". The index is negative if it is malformed.
std::pair<std::string_view, int> SplitOutputName(std::string_view name);

}  // namespace opdock::internal
