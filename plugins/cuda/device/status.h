// Checking the results of CUDA's calls, and owning its handles.
#pragma once

#include <cuda_runtime_api.h>

#include <opdock/plugin/error.hpp>

#include <cstdio>
#include <memory>

namespace gpu {

// `action` completes "CUDA could not ...".
inline void Check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  od::Fail(status == cudaErrorMemoryAllocation ? OD_RESOURCE_EXHAUSTED : OD_INTERNAL,
           "CUDA could not ", action, ": ", cudaGetErrorString(status));
}

// For clean-up, which has nobody to fail to. At exit, CUDA may have cleaned up first.
inline void Warn(cudaError_t status) {
  if (status == cudaSuccess || status == cudaErrorCudartUnloading) return;
  std::fprintf(stderr, "opdock: CUDA failed to clean up: %s\n", cudaGetErrorString(status));
}

template <auto kDestroy>
struct Destroyer {
  void operator()(auto* handle) const { Warn(kDestroy(handle)); }
};

template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

}  // namespace gpu
