// The gradients of a loss with respect to variables, whole or by rows.
#pragma once

#include <opdock/train/ranks.h>
#include <opdock/train/variables.h>

#include "rules.h"

namespace opdock::train {

struct VariableGradient {
  Variable variable;
  Output values;
  Output rows;  // if set, `values` holds only these rows, and none of them twice
};

// Leaves out the variables that are not trainable, or that no gradient reaches. If the rule has a
// sparse form, a variable that is only gathered from gets the gradient of those rows alone.
std::vector<VariableGradient> GradientsOf(const Scope& scope, Output loss,
                                          const Variables& variables, SparseForm form);

// Replaces each gradient by its mean over the ranks. One by rows gets the rows of all ranks.
void AverageOver(const Ranks& ranks, const Scope& scope, std::span<VariableGradient> gradients);

// Scales all gradients by one factor, so that the norm of all their elements is at most `limit`.
void ClipByGlobalNorm(const Scope& scope, double limit, std::span<VariableGradient> gradients);

}  // namespace opdock::train
