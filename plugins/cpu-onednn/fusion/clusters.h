// Divides the element-wise nodes of a graph into sets that can each be one formula.
#pragma once

#include "fusion/fuser.h"

namespace tuned {

// Each is in the graph's order, and lacks the masks that its nodes bring along.
std::vector<std::vector<int>> FindClusters(const Fuser& fuser);

}  // namespace tuned
