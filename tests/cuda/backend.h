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

inline constexpr std::array kFloatTypes = {DType::kFloat32, DType::kFloat64, DType::kFloat16,
                                           DType::kBFloat16};

// Two roundings of the 16-bit types.
inline double Tolerance(DType dtype) {
  switch (dtype) {
    case DType::kFloat32: return 2e-5;
    case DType::kFloat16: return 2e-3;
    case DType::kBFloat16: return 1.6e-2;
    default: return 1e-12;
  }
}

inline Tensor Ints(const std::vector<int32_t>& values) {
  return Tensor::Of<int32_t>({std::ssize(values)}, values);
}

}  // namespace opdock::testing
