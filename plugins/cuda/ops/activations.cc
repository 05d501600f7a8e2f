// Activation functions and their gradients.
#include "drivers/map.h"

namespace gpu {

void RegisterActivations(od::Plugin& plugin, const Settings& settings) {
  using enum MapOp;
  // clang-format off
  RegisterMaps(plugin, settings, {
      {"Tanh", kTanh}, {"TanhGrad", kTanhGrad}, {"Sigmoid", kSigmoid},
      {"SigmoidGrad", kSigmoidGrad}, {"Relu", kRelu}, {"ReluGrad", kReluGrad}, {"Relu6", kRelu6},
      {"Relu6Grad", kRelu6Grad}, {"LeakyRelu", kLeakyRelu}, {"LeakyReluGrad", kLeakyReluGrad},
      {"Elu", kElu}, {"EluGrad", kEluGrad}, {"Selu", kSelu}, {"SeluGrad", kSeluGrad},
      {"Softplus", kSoftplus}, {"SoftplusGrad", kSoftplusGrad},
  });
  // clang-format on
}

}  // namespace gpu
