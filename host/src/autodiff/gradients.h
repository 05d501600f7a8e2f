// Reverse-mode differentiation, which adds nodes.
#pragma once

#include "ir/node_set.h"

namespace opdock::internal {

// See Graph::AddGradients. The caller undoes a failure.
std::vector<Edge> Differentiate(NodeSet& nodes, std::span<const Edge> ys, std::span<const Edge> xs,
                                std::span<const Edge> seeds, const std::string& scope);

// The same within a function, where an argument that no gradient reaches gets zeros.
std::vector<Edge> DifferentiateBody(NodeSet& nodes, std::span<const Edge> results,
                                    std::span<const Edge> arguments, std::span<const Edge> seeds);

// The same within the body of a loop that is `loop_depth` deep. A gradient is null where none
// arrives.
std::vector<Edge> DifferentiateIteration(NodeSet& nodes, std::span<const Edge> ys,
                                         std::span<const Edge> xs, std::span<const Edge> seeds,
                                         const std::string& scope, int loop_depth);

// Fills in the ABI's functions with which a gradient function adds nodes.
void AddGradientEntries(od_host& host);

}  // namespace opdock::internal
