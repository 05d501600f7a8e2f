// One training step for any of the optimizers.
#pragma once

#include <opdock/train/ranks.h>
#include <opdock/train/schedule.h>
#include <opdock/train/variables.h>

namespace opdock::train {

// Such as {"Momentum", {{"lr", 0.1}}, {{"use_nesterov", true}}}. docs/training.md lists the rules,
// with their settings and defaults.
struct Optimizer {
  // AdamW, LazyAdam, or the name of a ResourceApply op without those two words.
  std::string rule = "Adam";
  // Numbers, or scalars of the graph. The name of a slot sets the slot's initial value.
  std::map<std::string, Input, std::less<>> settings;
  Attrs attrs;  // of the rule's op

  std::optional<Schedule> schedule;  // scales `lr`
  // If above 0, the gradients are scaled down together until their joint norm is at most this.
  double clip_norm = 0;
  // How many runs of the update make one step, which takes the mean of their gradients.
  int64_t accumulate = 1;
  // Shell patterns for the names of variables that `weight_decay` leaves alone, such as "*bias*".
  std::vector<std::string> no_decay;
};

std::vector<std::string> OptimizerRules();

struct Training {
  Operation update;  // the target that takes one step, or gathers the gradients for one
  Variable step;     // the number of steps taken, as an int64
};

// Adds the gradients of `loss` and an update of each trainable variable that it depends on. The
// optimizer's slots and its step counter join `variables`, under the prefix "<rule>/".
//
// A variable that the loss reaches only through ResourceGather is updated only in the gathered
// rows, if the rule has a sparse form. The gradients of a row gathered twice are summed first.
//
// With several ranks, each applies the mean of the gradients of all.
Training Minimize(const Scope& scope, Output loss, Variables& variables,
                  const Optimizer& optimizer = {}, const Ranks& ranks = {});

}  // namespace opdock::train
