// How the learning rate changes from step to step.
#pragma once

#include <opdock/scope.h>

namespace opdock::train {

// The rate rises in a line from 0 to its full value, and then falls along half a cosine wave, as in
// Keras's CosineDecay. A part of 0 steps is left out.
struct Schedule {
  int64_t warmup_steps = 0;
  int64_t cosine_steps = 0;   // after the warm-up
  double final_fraction = 0;  // of the full rate, from the end of the cosine on
};

// The fraction of the full rate, as a float64 scalar, once `steps_taken` steps have been taken.
Output RateFraction(const Scope& scope, const Schedule& schedule, Output steps_taken);

}  // namespace opdock::train
