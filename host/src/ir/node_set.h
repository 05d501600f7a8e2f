// The nodes of a graph, or of a function's body.
#pragma once

#include <deque>
#include <list>
#include <unordered_map>

#include "ir/binding.h"
#include "memory/memory_budget.h"

namespace opdock::internal {

class Library;

struct NodeSpec {
  std::string op;
  std::string name;  // empty picks an unused one
  std::vector<Edge> inputs;
  Attrs attrs;
  std::vector<const Node*> controls;
  std::string device;
  BindOptions options;
  int producer = kGraphVersion;
  bool is_from_model = false;
};

// Not thread-safe: the library's mutex guards every set that uses it.
class NodeSet {
 public:
  explicit NodeSet(Library& library);
  NodeSet(const NodeSet&) = delete;
  NodeSet& operator=(const NodeSet&) = delete;

  Library& library() const { return library_; }
  int size() const { return static_cast<int>(nodes_.size()); }
  const Node& operator[](int id) const { return nodes_[id]; }
  const Node* Find(std::string_view name) const;
  // `stem`, or else "stem_1" and so on.
  std::string UnusedName(const std::string& stem);

  // `stem`, or else "stem_1" and so on: no node has that name, or one that starts with it and "/".
  std::string UnusedScope(const std::string& stem) const;
  // The nodes that have `node` as an input or a control input, each once. Not for use during a
  // change that may be undone.
  const std::vector<const Node*>& ConsumersOf(const Node& node) const;

  // Checks the node and infers its outputs. On failure the set is unchanged.
  const Node& Add(NodeSpec spec);
  // A node of an op that no plugin defines. Its outputs get their dtypes from their consumers.
  const Node& AddOpaque(NodeSpec spec, int output_count);
  const Node& AddArgument(ValueInfo info);

  // Stands for a loop's back edge until CloseLoop, which must come before the set is shared.
  static Edge OpenBackEdge();
  void CloseLoop(const Node& merge, size_t input, Edge source);

  // Adds to the static shape, for the nodes to come. Throws if the two shapes contradict each
  // other.
  void RefineShape(Edge edge, const Shape& shape);

  // Holds a node that has not run yet to the rules of a loaded model's own nodes.
  void Confine(const Node& node) { nodes_[node.id].is_from_model = true; }

  // Removes the nodes from `size` on, to undo a call that failed.
  void Truncate(int size);

  void RequireOwn(const Node* node) const;
  void RequireOwn(Edge edge) const;

 private:
  Node Start(NodeSpec& spec, const Op* op);
  const Node& Append(Node node);

  Library& library_;
  MemoryCharge charge_;
  std::deque<Node> nodes_;
  std::list<std::vector<ValueInfo>> refinements_;  // old ones stay, for threads that read them
  std::unordered_map<std::string_view, const Node*> by_name_;
  std::unordered_map<std::string, int> next_suffix_;
  mutable std::vector<std::vector<const Node*>> consumers_;  // by id; catches up when asked
};

// Throws NOT_FOUND if the node's op is unknown. How many outputs it has is then unknown too.
void RequireKnownOp(const Node& node);

// Throws unless a GraphDef may use this as a node's name.
void RequireValidName(std::string_view name);

ValueInfo InfoOfConstant(const Tensor& value);

// Fills in what is known of the outputs, beyond their dtypes.
void InferOutputs(Library& library, Node& node);

// Fills in the ABI's function with which a shape function reports.
void AddInferenceEntries(od_host& host);

}  // namespace opdock::internal
