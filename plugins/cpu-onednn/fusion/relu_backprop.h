// The way back through a bias and a Relu, and perhaps an AvgPool after them, in one pass.
#pragma once

#include <optional>

#include "ops/pooling.h"

namespace tuned {

// Takes the inputs of AvgPoolGrad (or ReluGrad's `gradients`, if there is no pool) and then
// ReluGrad's `features`. Gives the outputs of ReluGrad and of BiasAddGrad. Channels come last.
class ReluBackprop {
 public:
  ReluBackprop(const Context& context, const std::optional<common::Window>& pool)
      : context_(context), pool_(pool) {}

  void operator()(od::Call& call);

 private:
  const Context& context_;
  std::optional<common::Window> pool_;
  PlanCache<AverageGradient> plans_;
};

}  // namespace tuned
