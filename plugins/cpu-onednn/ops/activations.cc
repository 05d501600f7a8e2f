// Activations and their gradients. Each is a formula, so it also fuses with its neighbours.

#include "formula/evaluator.h"
#include "narrow/widening.h"

namespace tuned {

std::span<const Formula::Plain> ActivationOps() {
  using enum Operation;
  using enum Formula::Rule;
  static constexpr Formula::Plain kOps[] = {
      {"Relu", kRelu},
      {"Relu6", kRelu6},
      {"Elu", kElu},
      {"Tanh", kTanh},
      {"Sigmoid", kSigmoid},
      {"ReluGrad", kReluGrad, kSameShape},
      {"Relu6Grad", kRelu6Grad, kSameShape},
      {"TanhGrad", kTanhGrad, kSameShape},
      {"SigmoidGrad", kSigmoidGrad, kSameShape},
  };
  return kOps;
}

void RegisterActivations(od::Plugin& plugin, const Context& context) {
  for (const Formula::Plain& plain : ActivationOps())
    plugin.KernelWith<Evaluator>(plain.op, {kAnyFloat}, &context);
  plugin.KernelWith<Evaluator>("LeakyRelu", {kAnyFloat}, &context);
}

}  // namespace tuned
