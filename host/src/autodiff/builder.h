// What all gradients are built with: those of ops, of calls and of loops.
#pragma once

#include <map>

#include "base/errors.h"
#include "ir/node_set.h"

// Adds the gradient nodes of one forward node, named after it.
struct od_builder {
  using Edge = opdock::internal::Edge;

  Edge Add(const std::string& op, std::vector<Edge> inputs, opdock::Attrs attrs = {},
           std::vector<const opdock::internal::Node*> controls = {}) const {
    const std::string name = nodes.UnusedName(scope + "/" + op);
    return {&nodes.Add({op, name, std::move(inputs), std::move(attrs), std::move(controls)}), 0};
  }
  bool Has(int32_t id) const { return id >= 0 && id < nodes.size(); }
  Edge FromAbi(od_edge raw) const {
    opdock::internal::Require(Has(raw.node), "the gradient function used an edge that is none");
    const Edge edge{&nodes[raw.node], raw.index};
    nodes.RequireOwn(edge);
    return edge;
  }

  opdock::internal::NodeSet& nodes;
  std::string scope;
  std::map<int, opdock::internal::NodeView> views;
};

namespace opdock::internal {

using Edges = std::vector<Edge>;

// Whether a tensor of this dtype can have a gradient.
bool IsDifferentiable(DType dtype);
// A handle's gradient is that of the variable's value.
DType GradientType(const ValueInfo& info);
Edge ZerosFor(const od_builder& builder, Edge edge);

Edges OutputsOf(const Node& node);

}  // namespace opdock::internal
