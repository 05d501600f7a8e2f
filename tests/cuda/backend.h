// The tests in this folder run on the emulator, or on a GPU if OPDOCK_CUDA_CONFIG names a config.
#pragma once

#include <cstdlib>

#include "cuda/models.h"

namespace opdock::testing {

inline Config GpuConfig() {
  const char* file = std::getenv("OPDOCK_CUDA_CONFIG");
  Config config = file != nullptr ? Config::FromFile(file) : EmulatedConfig();
  // An op under test that went to the CPU would prove nothing.
  config.rules = {{.nodes = {"tested*"}, .plugin = "cuda"}};
  config.fallback = Fallback::kError;
  return config;
}

// Never destroyed: at exit, cuDNN may be gone first.
inline const Runtime& Gpu() {
  static const Runtime* runtime = new Runtime(GpuConfig());
  return *runtime;
}

inline Tensor Ints(const std::vector<int32_t>& values) {
  return Tensor::Of<int32_t>({std::ssize(values)}, values);
}

}  // namespace opdock::testing
