// Under which conditions items are live, so that a claim can tell whether its nodes live and die
// together.
#pragma once

#include "passes/work_graph.h"

namespace opdock::internal {

// An item is live if all its conditions hold. They are numbered, and sorted.
using Conditions = std::vector<int>;

std::vector<Conditions> FindConditions(const WorkGraph& graph);
void Include(Conditions& conditions, const Conditions& more);

}  // namespace opdock::internal
