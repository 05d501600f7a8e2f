// How kernels are written, so that a GPU and the tests' emulator run the same code.
//
// A kernel is a struct with a type `Args` and a function `Run(args, thread)`, which is the work of
// one thread. Under a host compiler, the emulator runs the threads of a block as fibers.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define OD_KERNEL __host__ __device__ __forceinline__
#else
#define OD_KERNEL inline
#endif

#ifdef __CUDA_ARCH__
#define OD_UNROLL _Pragma("unroll")
#define OD_NO_UNROLL _Pragma("unroll 1")
#else
#define OD_UNROLL
#define OD_NO_UNROLL
#endif

namespace gpu {

struct Kernel {
  bool operator==(const Kernel&) const = default;

  const void* entry = nullptr;  // what cudaLaunchKernel takes
  size_t shared_bytes = 0;      // for each block
};

inline constexpr int kWarp = 32;
inline constexpr int kThreads = 256;  // in every block
// Enough for several waves on the largest GPU. Kernels loop over what is left.
inline constexpr int64_t kMaxBlocks = 8192;

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }
constexpr int64_t BlocksFor(int64_t items, int64_t items_per_block = kThreads) {
  return std::min(CeilDiv(items, items_per_block), int64_t{kMaxBlocks});
}

// ---- Threads ----

// Barrier waits for all threads of the block. ShuffleXor gives the `value` of the thread whose
// index differs in the bits of `mask`, and waits for all threads of the warp.
#ifdef __CUDACC__
OD_KERNEL void Barrier() {
#ifdef __CUDA_ARCH__
  __syncthreads();
#endif
}
OD_KERNEL double ShuffleXor(double value, [[maybe_unused]] int mask) {
#ifdef __CUDA_ARCH__
  value = __shfl_xor_sync(~0U, value, mask);
#endif
  return value;
}
#else
[[gnu::visibility("default")]] void Barrier();
[[gnu::visibility("default")]] double ShuffleXor(double value, int mask);
#endif

inline constexpr size_t kTeamBytes = kThreads * sizeof(double);

struct Thread {
  // Calls `body(i)` for this thread's share of [0, count).
  template <class Body>
  OD_KERNEL void ForEachIndex(int64_t count, const Body& body) const {
    OD_NO_UNROLL
    for (int64_t i = block * kThreads + index; i < count; i += blocks * kThreads) body(i);
  }

  // A *team* is `width` threads whose indices lie `step` apart; both are powers of two. This gives
  // each member the join of the team's values, in an order that is always the same. All threads of
  // the block must call it, and the kernel needs kTeamBytes of shared memory.
  template <class Join>
  OD_KERNEL double JoinTeam(double value, int width, int step, const Join& join) const {
    const int span = width * step;
    int apart = step;
    for (; apart < span && apart < kWarp; apart *= 2) value = join(value, ShuffleXor(value, apart));
    if (apart == span) return value;

    auto* values = static_cast<double*>(shared);
    values[index] = value;
    Barrier();
    const int first = index & ~(span - apart);
    value = values[first];
    OD_NO_UNROLL
    for (int other = apart; other < span; other += apart)
      value = join(value, values[first + other]);
    Barrier();
    return value;
  }

  int index;       // threadIdx.x
  int64_t block;   // blockIdx.x
  int64_t blocks;  // gridDim.x
  int64_t item;    // blockIdx.y
  void* shared;    // the block's, aligned to 16 bytes
};

// ---- Indices ----

// A GPU has no instruction to divide integers. This multiplies instead, by the method of Granlund
// and Montgomery (1994), where the dividend has 32 bits.
class Divisor {
 public:
  struct Result {
    int64_t quotient, remainder;
  };

  Divisor() = default;
  Divisor(int64_t value) : value_(value) {
    const auto divisor = static_cast<uint64_t>(std::max<int64_t>(value, 1));
    shift_ = std::min<uint32_t>(std::bit_width(divisor - 1), 32);
    if (divisor >> 32U == 0) factor_ = (((uint64_t{1} << shift_) - divisor) << 32U) / divisor + 1;
  }

  OD_KERNEL int64_t value() const { return value_; }

  // `dividend` must not be negative.
  OD_KERNEL Result Divide(int64_t dividend) const {
    const auto low = static_cast<uint32_t>(dividend);
    const int64_t quotient =
        low == dividend ? static_cast<int64_t>(((uint64_t{low} * factor_ >> 32U) + low) >> shift_)
                        : dividend / value_;
    return {quotient, dividend - quotient * value_};
  }

 private:
  int64_t value_ = 1;
  uint32_t factor_ = 0;
  uint32_t shift_ = 0;
};

inline constexpr int kMaxWalkRank = 8;

// Maps a flat index to an offset in each of N arrays.
template <size_t N>
struct Walk {
  using Offsets = std::array<int64_t, N>;

  // Adds an axis outside those so far, and merges it with the last where it can. False if full.
  [[nodiscard]] bool AddAxis(int64_t size, const Offsets& steps) {
    if (size == 1) return true;
    bool merges = rank > 0;
    for (size_t n = 0; merges && n < N; ++n) {
      merges = steps[n] == strides[rank - 1][n] * dims[rank - 1].value();
    }
    if (merges) {
      dims[rank - 1] = dims[rank - 1].value() * size;
    } else {
      if (rank == kMaxWalkRank) return false;
      dims[rank] = size;
      strides[rank++] = steps;
    }
    return true;
  }

  OD_KERNEL Offsets At(int64_t index) const {
    Offsets offsets{};
    OD_NO_UNROLL
    for (int axis = 0; axis < rank; ++axis) {
      const auto [outer, place] =
          axis + 1 == rank ? Divisor::Result{0, index} : dims[axis].Divide(index);
      OD_UNROLL
      for (size_t n = 0; n < N; ++n) offsets[n] += place * strides[axis][n];
      index = outer;
    }
    return offsets;
  }

  int64_t rank = 0;
  std::array<Divisor, kMaxWalkRank> dims{};  // from the innermost out
  std::array<Offsets, kMaxWalkRank> strides{};
};

// ---- Entries ----

// A kernel's `entry` when a host compiler built it.
struct HostKernel {
  void (*run)(const void* args, const Thread& thread);
  size_t args_size;
};

#ifdef __CUDACC__
// Asking for two blocks to a multiprocessor keeps the compiler from spilling to fit more.
template <class Body>
__global__ void __launch_bounds__(kThreads, 2)
    Entry(const __grid_constant__ typename Body::Args args) {
  extern __shared__ uint4 shared[];
  Body::Run(args, Thread{static_cast<int>(threadIdx.x), blockIdx.x, gridDim.x, blockIdx.y, shared});
}

template <class Body>
Kernel KernelOf(size_t shared_bytes = 0) {
  return {reinterpret_cast<const void*>(&Entry<Body>), shared_bytes};
}
#else
template <class Body>
Kernel KernelOf(size_t shared_bytes = 0) {
  using Args = typename Body::Args;
  static constexpr HostKernel kKernel{[](const void* args, const Thread& thread) {
                                        Body::Run(*static_cast<const Args*>(args), thread);
                                      },
                                      sizeof(Args)};
  return {&kKernel, shared_bytes};
}
#endif

}  // namespace gpu
