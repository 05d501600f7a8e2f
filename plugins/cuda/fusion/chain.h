// Element-wise nodes, with the reads and assignments of variables among them, as one formula.
#pragma once

#include "fusion/fusions.h"

namespace gpu {

// Whether a chain can compute this node. Chains compute in float32, and so hold no doubles.
bool FitsChain(const Fuser& fuser, int node);

// The nodes are in the graph's order. False if they are too many for one formula, or if the host
// refuses them.
bool ClaimChain(Fuser& fuser, std::span<const int> nodes);

}  // namespace gpu
