// The gradients of a loss with respect to variables, whole or by rows.
#pragma once

#include <opdock/train/variables.h>

namespace opdock::train {

struct VariableGradient {
  Variable variable;
  Output values;
  Output rows;  // if set, `values` holds only these rows, and none of them twice
};

// Leaves out the variables that are not trainable, or that no gradient reaches. With `by_rows`, a
// variable that is only gathered from gets the gradient of the gathered rows alone.
std::vector<VariableGradient> GradientsOf(const Scope& scope, Output loss,
                                          const Variables& variables, bool by_rows);

}  // namespace opdock::train
