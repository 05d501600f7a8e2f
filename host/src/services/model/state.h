// Finding the variables and tables of a graph, and what its own saver does with them.
#pragma once

#include <opdock/graph.h>

namespace opdock::internal {

// One variable or table of a session, and the first node that opens it.
struct Resource {
  enum class Kind : uint8_t { kVariable, kMutableTable, kStaticTable };

  Kind kind;
  Operation handle;
  std::string name;      // its shared name, or else that of the node
  std::string identity;  // the name with its container. Nodes that agree on it share the resource
  // Its name in a checkpoint: `name` or, if an earlier one has that name too, `identity`.
  std::string key;
};

// In the order of the nodes, so a graph that grows keeps its keys.
std::vector<Resource> ResourcesOf(std::span<const Operation> nodes);

// Gives each variable and table that only a function names a node in the graph itself, through
// which it can be saved. Returns the names of the nodes of static tables that functions keep to
// themselves.
std::vector<std::string> ExposeResourcesOfFunctions(Graph& graph);

// `roots` and all that they depend on.
std::vector<Operation> AncestorsOf(std::vector<Operation> roots);

// Whether the graph has no node that could give the variable a value.
bool IsNeverWritten(const Resource& resource);

// TensorFlow 2 exports a variable of Keras 3 as two. The signatures use `original`. `copy` is
// initialized from that, serves only the saver, and is the one that tf.saved_model.load serves.
struct KerasCopy {
  Operation original;
  Operation copy;
};
// `restore` is the restore op of the model's saver.
std::vector<KerasCopy> KerasCopiesOf(Operation restore);

}  // namespace opdock::internal
