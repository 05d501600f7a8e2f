// Reading and writing GraphDefs.
#pragma once

#include <opdock/graph.h>

#include "ir/definition.h"
#include "memory/memory_budget.h"

namespace opdock::internal {

// Its constants count against `budget`.
GraphDefinition ReadGraphDef(std::string_view bytes, GraphFormat format,
                             const std::shared_ptr<MemoryBudget>& budget);
std::string WriteGraphDef(const GraphDefinition& definition, GraphFormat format);

}  // namespace opdock::internal
