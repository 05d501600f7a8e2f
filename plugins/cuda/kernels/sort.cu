// Sorting indices, and sums over the runs of equal ones.
#include "kernels/elements.h"

namespace gpu {
namespace {

// Orders pair number `pair` among those `stride` apart. keys[0] is key number `base` of all.
OD_KERNEL void OrderPair(uint64_t* keys, int64_t base, int64_t pair, int64_t size, int64_t stride) {
  const int64_t low = 2 * pair - (pair & (stride - 1));
  const uint64_t a = keys[low];
  const uint64_t b = keys[low + stride];
  if ((a > b) == (((base + low) & size) == 0)) {
    keys[low] = b;
    keys[low + stride] = a;
  }
}

struct SortTiles {
  using Args = SortArgs;

  OD_KERNEL static uint64_t MakeKey(const Args& args, int64_t position) {
    const int64_t index = position < args.count ? Load<int64_t>(args.indices, position) : -1;
    if (index < 0) return ~uint64_t{0};
    return static_cast<uint64_t>(index) << args.position_bits | position;
  }

  OD_KERNEL static void Run(const Args& args, const Thread& thread) {
    auto* keys = static_cast<uint64_t*>(thread.shared);
    const bool is_first = args.indices.data != nullptr;
    const int64_t tile = std::min(args.size, int64_t{kSortTile});
    const int64_t base = thread.block * tile;
    const auto for_each = [&](int64_t count, const auto& body) {
      for (int64_t i = thread.index; i < count; i += kThreads) body(i);
      Barrier();
    };
    for_each(tile, [&](int64_t i) {
      keys[i] = is_first ? MakeKey(args, base + i) : args.keys[base + i];
    });
    for (int64_t size = is_first ? 2 : args.size; size <= args.size; size *= 2) {
      for (int64_t stride = std::min(size, tile) / 2; stride > 0; stride /= 2) {
        for_each(tile / 2, [&](int64_t pair) { OrderPair(keys, base, pair, size, stride); });
      }
    }
    for_each(tile, [&](int64_t i) { args.keys[base + i] = keys[i]; });
  }
};

struct SortStep {
  using Args = SortArgs;

  OD_KERNEL static void Run(const Args& args, const Thread& thread) {
    thread.ForEachIndex((int64_t{1} << args.position_bits) / 2, [&](int64_t pair) {
      OrderPair(args.keys, 0, pair, args.size, args.stride);
    });
  }
};

// Each thread finds the rows of its own outputs, so it needs no atomics and repeats bit for bit.
template <class Wide, int N>
struct SegmentSum {
  using Args = SegmentSumArgs;

  OD_KERNEL static int64_t FirstNotBelow(const Args& args, uint64_t key) {
    int64_t low = 0;
    for (int64_t high = args.rows; low < high;) {
      const int64_t middle = (low + high) / 2;
      if (args.keys[middle] < key) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  OD_KERNEL static void Run(const Args& args, const Thread& thread) {
    thread.ForEachIndex(args.count / N, [&](int64_t i) {
      const auto [segment, column] = args.width.Divide(i * N);
      const uint64_t first_key = static_cast<uint64_t>(segment) << args.position_bits;
      Pack<Wide, N> sums{};
      OD_NO_UNROLL
      for (int64_t k = FirstNotBelow(args, first_key); k < args.rows; ++k) {
        const uint64_t position = args.keys[k] - first_key;
        if (position >> args.position_bits != 0) break;
        const auto row = LoadPack<Wide, N>(args.data, position * args.width.value() + column);
        OD_UNROLL
        for (int lane = 0; lane < N; ++lane) sums[lane] += row[lane];
      }
      StorePack(args.output, i * N, sums);
    });
  }
};

}  // namespace

Kernel SortTilesKernel() { return KernelOf<SortTiles>(kSortTile * sizeof(uint64_t)); }
Kernel SortStepKernel() { return KernelOf<SortStep>(); }
Kernel SegmentSumKernel(Lanes lanes) { return KernelFor<SegmentSum>(lanes); }

}  // namespace gpu
