// A small graph that repeats one kernel call.
#pragma once

#include "passes/plan.h"

namespace opdock::internal {

struct CaseInput {
  Tensor value;              // on the host
  bool is_variable = false;  // the kernel got a handle to it
};

// Fills in the divergence's `graph_def` and `inputs`, if the call can be repeated. `library` is
// that of the step's graph.
void WriteCase(const Library& library, const Step& step, std::span<const CaseInput> inputs,
               Divergence& divergence);

}  // namespace opdock::internal
