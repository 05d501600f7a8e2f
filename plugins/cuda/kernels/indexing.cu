// Kernels that move elements, and that sort indices.
#include "kernels/elements.h"

namespace gpu {
namespace {

template <class Element>
struct Copy {
  using Args = CopyArgs;

  OD_KERNEL static void Run(const Args& args, Block block) {
    block.ForEachIndex(args.count, [&](int64_t i) {
      const auto offsets = args.walk.At(i);
      static_cast<Element*>(args.target)[offsets[1]] =
          static_cast<const Element*>(args.source)[offsets[0]];
    });
  }
};

template <class Element>
struct Gather {
  using Args = GatherArgs;

  OD_KERNEL static void Run(const Args& args, Block block) {
    const auto* source = static_cast<const Element*>(args.source);
    block.ForEachIndex(args.count, [&](int64_t i) {
      const int64_t line = i / args.inner;
      const int64_t outer = line / args.picks;
      const auto row = Load<int64_t>(args.indices,
                                     outer / args.outer_per_batch * args.picks + line % args.picks);
      static_cast<Element*>(args.target)[i] =
          source[(outer * args.rows + row) * args.inner + i % args.inner];
    });
  }
};

template <template <class> class Body>
Kernel KernelForSize(size_t size) {
  switch (size) {
    case 1: return KernelOf<Body<uint8_t>>();
    case 2: return KernelOf<Body<uint16_t>>();
    case 4: return KernelOf<Body<uint32_t>>();
    case 8: return KernelOf<Body<uint64_t>>();
    default: return KernelOf<Body<Pack<uint32_t, 4>>>();
  }
}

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
    if (position >= args.count) return ~uint64_t{0};
    return static_cast<uint64_t>(Load<int64_t>(args.indices, position)) << args.position_bits |
           position;
  }

  OD_KERNEL static void Run(const Args& args, Block block) {
    OD_SHARED uint64_t keys[kSortTile];
    const bool is_first = args.indices.data != nullptr;
    const int64_t tile = std::min(args.size, int64_t{kSortTile});
    const int64_t base = block.index * tile;
    const auto for_each = [&](int64_t count, const auto& body) {
      block.ForEachThread([&](int thread) {
        for (int64_t i = thread; i < count; i += kThreads) body(i);
      });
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

  OD_KERNEL static void Run(const Args& args, Block block) {
    block.ForEachIndex((int64_t{1} << args.position_bits) / 2, [&](int64_t pair) {
      OrderPair(args.keys, 0, pair, args.size, args.stride);
    });
  }
};

}  // namespace

Kernel CopyKernel(size_t element_size) { return KernelForSize<Copy>(element_size); }
Kernel GatherKernel(size_t element_size) { return KernelForSize<Gather>(element_size); }
Kernel SortTilesKernel() { return KernelOf<SortTiles>(); }
Kernel SortStepKernel() { return KernelOf<SortStep>(); }

}  // namespace gpu
