// Copying nodes, with the calls among them replaced by their functions' nodes.
//
// The planner inlines calls too, but only for one run. After this, a function's tensors are nodes
// that can be named, fetched and differentiated one by one. These need the library's mutex, and the
// caller undoes a failure.
#pragma once

#include <map>

#include "ir/library.h"

namespace opdock::internal {

// A node like `node`, under another name and with other inputs.
const Node& AddLike(NodeSet& target, const Node& node, std::string name, std::vector<Edge> inputs,
                    std::vector<const Node*> controls = {});

// The nodes that `results` and `effects` need, short of the edges in `given`, in the order added.
std::vector<const Node*> NodesNeeded(std::span<const Edge> results,
                                     std::span<const Node* const> effects,
                                     const std::map<Edge, Edge>& given = {});

// The nodes of a body that run although no result needs them. A call by name, a branch and a
// loop's body run all their stateful nodes.
std::vector<const Node*> EffectsOf(const Body& body, bool all_stateful);

class Copier {
 public:
  struct Options {
    std::string prefix;  // of the copies' names. One that is taken gets a number.
    bool inlines_calls = false;
    // Whether a copy reads the handles of variables and tables themselves. They must be nodes of
    // the target.
    bool shares_state = false;
  };

  Copier(NodeSet& target, Options options) : target_(target), options_(std::move(options)) {}

  // Copies will read `replacement` where their originals read `edge`.
  void Replace(Edge edge, Edge replacement) { edges_[edge] = replacement; }
  // Copies all that these need. Call it once.
  void Copy(std::span<const Edge> results, std::span<const Node* const> effects);

  Edge CopyOf(Edge edge) const { return edges_.at(edge); }
  // For an inlined call, a node that waits for all of it.
  const Node* CopyOf(const Node* node) const { return nodes_.at(node); }

 private:
  bool MayInline(const Node& node) const;
  std::string NameFor(const Node& node);
  void CopyNode(const Node& node, std::vector<Edge> inputs, std::vector<const Node*> controls);
  void Inline(const Node& call, std::span<const Edge> inputs, std::vector<const Node*> controls);

  NodeSet& target_;
  const Options options_;
  const int first_id_ = target_.size();
  int depth_ = 0;                   // of the inlined calls around these nodes
  std::vector<const Node*> entry_;  // their control inputs
  std::map<Edge, Edge> edges_;
  std::map<const Node*, const Node*> nodes_;
};

// A body like this one, without the calls that can be inlined. All its stateful nodes are effects.
std::unique_ptr<Body> Flatten(const Body& body);

}  // namespace opdock::internal
