// Summing the gradients of several runs into one step.
#pragma once

#include "variable_gradients.h"

namespace opdock::train {

// Every run adds its gradients to sums. The optimizer's nodes lie on a branch of a Switch that only
// every n-th run takes, and which ends by emptying the sums. All of this state is in variables, so
// a checkpoint may fall between two steps.
class Accumulation {
 public:
  Accumulation(const Scope& scope, Variables& variables, int64_t runs_per_step);

  // Returns the mean of the runs' gradients, which exists only in a run that takes a step.
  VariableGradient Add(const VariableGradient& gradient);
  // Returns the target for each run. `step` is the last node of the optimizer's.
  Operation Finish(Operation step) const;

 private:
  Output AddState(const Variable& of, const std::string& name, const Shape& shape, DType dtype);

  const Scope scope_;
  Variables& variables_;
  const int64_t runs_per_step_;
  const Variable runs_;
  Output skips_;  // live in a run that takes no step
  Output steps_;  // live in the others
  std::vector<Operation> additions_;
  std::vector<Operation> resets_;
};

}  // namespace opdock::train
