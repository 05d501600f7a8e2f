// What both test programs of the cuda plugin use.
#pragma once

#include "support/device_model.h"

namespace opdock::testing {

inline Config EmulatedConfig(Attrs options = {}) {
  return {.plugins = {{.name = "cuda",
                       .path = OPDOCK_BUILD_DIR "/tests/cuda/emulator/cuda-emulated.so",
                       .options = std::move(options)}}};
}

// The ops of the demo's network.
inline Output ConvolveAndPool(const Scope& scope, train::Variables& variables, Output x) {
  for (const auto& [name, in, out] : {std::tuple{"one", 2, 4}, {"two", 4, 2}}) {
    const Scope layer = scope.With(name);
    const Output filter =
        variables.Add(layer, "filter", train::HeNormal(layer, {3, 3, in, out}, in));
    const Output bias = variables.Add(layer, "bias", train::Zeros(layer, {out}));
    x = ops::Conv2D(layer, x, filter, {1, 1, 1, 1}, "SAME");
    x = ops::Relu(layer, ops::BiasAdd(layer, x, bias));
  }
  x = ops::AvgPool(scope, x, {1, 2, 2, 1}, {1, 2, 2, 1}, "VALID");
  return ops::Reshape(scope, x, {-1, 18});
}

}  // namespace opdock::testing
