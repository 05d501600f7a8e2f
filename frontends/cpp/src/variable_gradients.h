// The gradients of a loss with respect to variables, whole or by rows.
#pragma once

#include <opdock/train/ranks.h>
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

// Replaces each gradient by its mean over the ranks. One by rows gets the rows of all ranks.
void AverageOver(const Ranks& ranks, const Scope& scope, std::span<VariableGradient> gradients);

}  // namespace opdock::train
