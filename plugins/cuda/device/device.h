// One GPU, and its od_device.
#pragma once

#include <opdock/plugin/registration.hpp>

#include "device/libraries.h"
#include "device/status.h"

namespace gpu {

struct DeviceOptions {
  uint64_t memory_limit;
  bool graphs;
  bool arena;
};

struct Device {
  // Makes this the calling thread's current GPU. Any thread may be new to it.
  void Select() const { Check(cudaSetDevice(index), "select the GPU"); }

  const od_load* load;
  int index;  // CUDA's
  DeviceOptions options;
  Blas blas;
  Dnn dnn;
};

// Both fail with OD_UNAVAILABLE and the cure.
void RequireDriver();
cudaDeviceProp DescribeGpu(int64_t index);

void RegisterDevice(od::Plugin& plugin, int ordinal, int index, const DeviceOptions& options,
                    const Blas& blas, const Dnn& dnn);

}  // namespace gpu
