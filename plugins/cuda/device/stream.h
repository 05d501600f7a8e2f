// What od_call::stream points to: all that an op sees of the device.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "kernels/kernels.h"

namespace gpu {

inline constexpr const char* kDeviceName = "GPU";

struct Blas;
struct Dnn;

// A kernel launch, a copy or a library call, to be issued later. Its arguments are plain bytes that
// say all about it, so commands with equal bytes do the same.
struct Command {
  void (*issue)(const Command& command, const void* args, cudaStream_t stream);
  Kernel kernel;
  int64_t blocks = 0;  // the grid's columns
  int64_t items = 1;   // the grid's rows
  size_t args_size = 0;
};

// The allocations that a batched item touches.
struct Footprint {
  std::span<const void* const> written;
  std::span<const void* const> read;
};

// A tensor in the layout that a library wants, which lasts from run to run.
struct Packed {
  using Key = std::array<int64_t, 8>;  // the tensor's address, and what else decides the layout

  std::byte* memory;
  uint64_t stamp = 0;  // of the values that it holds
};

// The device stays with the first build that was loaded, so after a swap new ops call the old build
// through this interface. Raise kVersion with any change to it, or to a type that crosses it.
class Stream {
 public:
  static constexpr int kVersion = 3;
  virtual int version() const = 0;

  virtual void Append(const Command& command, const void* args) = 0;
  // For a kernel that takes BatchArgs. The item joins the last command, if that has the same kernel
  // and none of its items touches what this one writes, or writes what it reads.
  virtual void AppendItem(const Command& command, std::span<const std::byte> item,
                          const Footprint& footprint) = 0;
  // Device memory with a copy of a few bytes, for the next command alone. The bytes may differ from
  // run to run without spoiling a replay.
  virtual const void* Stage(std::span<const std::byte> bytes) = 0;

  virtual void Upload(std::byte* target, std::span<const std::byte> source) = 0;

  // The one that is in use under this key, or else a new one.
  virtual std::shared_ptr<Packed> FindPacked(const Packed::Key& key, size_t bytes) = 0;

  // In device memory. It is set when a command of this run has failed, and updates then do nothing.
  virtual const int* fault_flag() const = 0;

  virtual const Blas& blas() = 0;
  virtual const Dnn& dnn() = 0;

 protected:
  ~Stream() = default;
};

}  // namespace gpu
