// Checked nodes, and the view of them that plugins get.
#pragma once

#include <atomic>
#include <optional>

#include "registry/plugin.h"

namespace opdock::internal {

// The GraphDef version that opdock writes, and the newest that it reads as a consumer.
inline constexpr int kGraphVersion = 2129;

class NodeSet;
struct Node;

// What is known of a tensor before a run. See od_info.
struct ValueInfo {
  DType dtype = DType::kNone;  // none only for an opaque node's output that nothing reads
  bool is_ref = false;
  Shape shape = Shape::Unknown();
  Tensor constant;
  std::optional<std::vector<int64_t>> values;
  DType held_dtype = DType::kNone;
  Shape held_shape = Shape::Unknown();
};

struct Edge {
  const Node* node = nullptr;
  int index = 0;

  explicit operator bool() const { return node != nullptr; }
  const ValueInfo& info() const;
  std::string name() const;
  auto operator<=>(const Edge& other) const = default;
};

// What a client has added to the knowledge of a node's outputs. A copy of the node lacks it.
struct Refinement {
  Refinement() = default;
  Refinement(const Refinement& /*other*/) {}
  Refinement& operator=(const Refinement& /*other*/) {  // NOLINT(cert-oop54-cpp)
    outputs = nullptr;
    return *this;
  }

  std::atomic<const std::vector<ValueInfo>*> outputs = nullptr;  // the node's set owns them
};

// Immutable once the call that added it has returned, but for its refinement.
struct Node {
  const NodeSet* owner = nullptr;
  int id = 0;  // above those of its inputs, but for a loop's back edge
  std::string name;
  std::string op_name;
  std::string device;
  const Op* op = nullptr;
  int producer = kGraphVersion;
  bool is_from_model = false;  // a model's file holds it, so it is confined to the model's files
  Attrs attrs;
  std::vector<Edge> inputs;
  std::vector<bool> takes_ref;  // for each input
  std::vector<const Node*> controls;
  std::vector<ValueInfo> outputs;
  // For a call: the nodes that it is known to become, or any number above kMostInlinedNodes.
  int64_t inlined_size = 0;
  Refinement refinement;

  Role role() const { return op->role; }
  // Throws if the attribute is missing or of another kind.
  const FunctionRef& FunctionAttr(std::string_view attr) const;
  std::vector<ValueInfo> InputInfos(size_t first = 0) const;
};

inline const ValueInfo& Edge::info() const {
  const std::vector<ValueInfo>* refined = node->refinement.outputs.load(std::memory_order_acquire);
  return (refined != nullptr ? *refined : node->outputs)[index];
}

// "node 'a' (MatMul)", for messages.
std::string Label(std::string_view name, std::string_view op);

// The functions among which an If or a Case chooses: a predicate of true picks the second.
std::vector<FunctionRef> BranchesOf(const Node& node);

// Marks the gradient of a call, an If or a Case that takes the values of the forward pass, instead
// of computing them again. The forward node is its first control input.
inline constexpr const char* kReusesForwardAttr = "_reuses_forward";

// Whether this is an Enter whose value every iteration sees.
bool IsLoopConstant(const Node& node);

// Copies an attribute that a plugin made.
AttrValue AttrFromAbi(const od_attr& attr);

// An od_node that points into a Node.
class NodeView {
 public:
  // `name` replaces the node's own, for a node inlined from a function. The inputs that
  // `overridden` numbers depend on a feed, so their static values are left out.
  explicit NodeView(const Node& node, const std::string* name = nullptr,
                    std::span<const int> overridden = {});
  NodeView(const NodeView&) = delete;
  NodeView& operator=(const NodeView&) = delete;

  const od_node* get() const { return &raw_; }

 private:
  std::vector<od_info> infos_;
  std::vector<const od_info*> pointers_;
  std::vector<od_attr> attrs_;
  od_node raw_{};
};

}  // namespace opdock::internal
