// How kernels are written, so that a GPU and a CPU test run the same code.
//
// A kernel is a struct with a type `Args` and a function `Run(args, block)`, which describes the
// work of one block. Its threads appear only through Block: on a GPU they run side by side, and
// under a host compiler one after another.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define OD_KERNEL __host__ __device__ __forceinline__
#else
#define OD_KERNEL inline
#endif

#ifdef __CUDA_ARCH__
#define OD_SHARED __shared__
#define OD_UNROLL _Pragma("unroll")
#define OD_NO_UNROLL _Pragma("unroll 1")
#else
#define OD_SHARED
#define OD_UNROLL
#define OD_NO_UNROLL
#endif

namespace gpu {

using Kernel = const void*;  // what cudaLaunchKernel takes

inline constexpr int kThreads = 256;  // in every block
// Enough for several waves on the largest GPU. Kernels loop over what is left.
inline constexpr int64_t kMaxBlocks = 8192;

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }
constexpr int64_t BlocksFor(int64_t items, int64_t items_per_block = kThreads) {
  return std::min(CeilDiv(items, items_per_block), int64_t{kMaxBlocks});
}

// On the host, threads run from last to first, so that a kernel cannot lean on their order unseen.
struct Block {
  // Calls `body(thread)` for each thread, and then waits for all. Every thread must get here.
  template <class Body>
  OD_KERNEL void ForEachThread(const Body& body) const {
#ifdef __CUDA_ARCH__
    body(static_cast<int>(threadIdx.x));
    __syncthreads();
#else
    for (int thread = kThreads - 1; thread >= 0; --thread) body(thread);
#endif
  }

  // Calls `body(i)` for this block's share of [0, count), without waiting.
  template <class Body>
  OD_KERNEL void ForEachIndex(int64_t count, const Body& body) const {
    const auto run = [&](int thread) {
      OD_NO_UNROLL
      for (int64_t i = index * kThreads + thread; i < count; i += blocks * kThreads) body(i);
    };
#ifdef __CUDA_ARCH__
    run(static_cast<int>(threadIdx.x));
#else
    ForEachThread(run);
#endif
  }

  // Joins each group of `width` values, a power of two, into its first. The members of a group lie
  // `step` apart, and there is one value for each thread.
  template <class Join>
  OD_KERNEL void Fold(double* values, int width, int step, const Join& join) const {
    for (int half = width / 2; half > 0; half /= 2) {
      ForEachThread([&](int thread) {
        if (thread / step % width < half) {
          values[thread] = join(values[thread], values[thread + half * step]);
        }
      });
    }
  }

  int64_t index;   // blockIdx.x
  int64_t blocks;  // gridDim.x
  int64_t item;    // blockIdx.y
};

// Maps a flat index to an offset in each of N arrays.
template <size_t N>
struct Walk {
  static constexpr int kMaxRank = 8;
  using Offsets = std::array<int64_t, N>;

  // Adds an axis outside those so far, and merges it with the last where it can. False if full.
  [[nodiscard]] bool AddAxis(int64_t size, const Offsets& steps) {
    if (size == 1) return true;
    bool merges = rank > 0;
    for (size_t n = 0; merges && n < N; ++n) {
      merges = steps[n] == strides[rank - 1][n] * dims[rank - 1];
    }
    if (merges) {
      dims[rank - 1] *= size;
    } else {
      if (rank == kMaxRank) return false;
      dims[rank] = size;
      strides[rank++] = steps;
    }
    return true;
  }

  OD_KERNEL Offsets At(int64_t index) const {
    Offsets offsets{};
    OD_NO_UNROLL
    for (int axis = 0; axis < rank; ++axis) {
      const int64_t outer = axis + 1 == rank ? 0 : index / dims[axis];
      OD_UNROLL
      for (size_t n = 0; n < N; ++n) offsets[n] += (index - outer * dims[axis]) * strides[axis][n];
      index = outer;
    }
    return offsets;
  }

  int64_t rank = 0;
  std::array<int64_t, kMaxRank> dims{};  // from the innermost out
  std::array<Offsets, kMaxRank> strides{};
};

// What a Kernel points to when a host compiler built it.
struct HostKernel {
  void (*run)(const void* args, Block block);
  size_t args_size;
};

#ifdef __CUDACC__
template <class Body>
__global__ void __launch_bounds__(kThreads)
    Entry(const __grid_constant__ typename Body::Args args) {
  Body::Run(args, Block{blockIdx.x, gridDim.x, blockIdx.y});
}

template <class Body>
Kernel KernelOf() {
  return reinterpret_cast<Kernel>(&Entry<Body>);
}
#else
template <class Body>
Kernel KernelOf() {
  using Args = typename Body::Args;
  static constexpr HostKernel kKernel{
      [](const void* args, Block block) { Body::Run(*static_cast<const Args*>(args), block); },
      sizeof(Args)};
  return &kKernel;
}
#endif

}  // namespace gpu
