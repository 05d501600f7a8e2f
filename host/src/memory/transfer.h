// Moving tensors between the host's memory and devices'. A null device stands for the host.
#pragma once

#include "memory/device.h"
#include "memory/record.h"
#include "memory/tensor_access.h"

namespace opdock::internal {

// Whether CopyTo has anything to do.
inline bool IsElsewhere(const Tensor& tensor, const Device* device) {
  if (!HasPointees(tensor.dtype())) return DeviceOf(tensor) != device;
  const Record* variant = RecordIn(tensor, DType::kVariant);
  return variant != nullptr && variant->device != nullptr && variant->device != device;
}

// A tensor with the same elements in that memory. The copy stays attached to its source until that
// is written or freed, so constants and weights cross once. What a list or an optional holds
// comes to the host, unless it is on that very device.
Tensor CopyTo(const Tensor& source, Device* device, DeviceTurns& turns, BufferCache* cache);

// Replaces those of the tensors that are on a device by host copies, with one wait for each device.
void DownloadAll(std::span<Tensor> tensors, DeviceTurns& turns);

// A copy in the same memory, for writing.
Tensor Duplicate(const Tensor& source, DeviceTurns& turns, BufferCache* cache);

}  // namespace opdock::internal
