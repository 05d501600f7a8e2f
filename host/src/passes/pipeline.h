// Running the passes. All of these need the library's mutex.
#pragma once

#include "passes/passes.h"

namespace opdock::internal {

Planned MakePlan(const Planner& planner, const Request& request);
// For the nodes of a claim that has failed.
Planned MakePlan(const Planner& planner, const Fusion& fusion);

// Who would run each node, also in the functions of branches and loops.
std::vector<Placement> ExplainPlacements(const Planner& planner, const Request& request);

// The graph after each pass that the config leaves on, and last the plan.
std::vector<PassOutput> ExplainPasses(const Planner& planner, const Request& request);

}  // namespace opdock::internal
