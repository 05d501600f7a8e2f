// Kernels that only move elements.
#include "kernels/elements.h"

namespace gpu {
namespace {

template <class Unit, class Byte>
OD_KERNEL auto& UnitAt(Byte* first, int64_t bytes) {
  return *reinterpret_cast<std::conditional_t<std::is_const_v<Byte>, const Unit, Unit>*>(first +
                                                                                         bytes);
}

template <class Unit>
struct Copy {
  using Args = CopyArgs;

  OD_KERNEL static void Run(const Args& args, const Thread& thread) {
    thread.ForEachIndex(args.count, [&](int64_t i) {
      const auto offsets = args.walk.At(i);
      UnitAt<Unit>(args.target, offsets[1]) = UnitAt<Unit>(args.source, offsets[0]);
    });
  }
};

// A tile turns in shared memory, so that a warp both reads and writes neighbouring units.
template <class Unit>
struct Transpose {
  using Args = TransposeArgs;
  static constexpr int kTile = Args::kTile;
  static constexpr int kPitch = kTile + 1;  // a column then lies in different banks
  static constexpr int kLinesAtOnce = kThreads / kTile;

  OD_KERNEL static void Run(const Args& args, const Thread& thread) {
    auto* tile = static_cast<Unit*>(thread.shared);
    const int along = thread.index % kTile;
    const int first_line = thread.index / kTile;
    for (int64_t i = thread.block; i < args.tiles; i += thread.blocks) {
      const auto [band, across] = args.tiles_across.Divide(i);
      const auto [matrix, down] = args.tiles_down.Divide(band);
      const auto offsets = args.matrices.At(matrix);
      const int64_t top = down * kTile;
      const int64_t left = across * kTile;
      const std::byte* source = args.source + offsets[0] + (left + along) * sizeof(Unit);
      std::byte* target = args.target + offsets[1] + (top + along) * sizeof(Unit);

      std::array<Unit, kTile / kLinesAtOnce> units{};
      OD_UNROLL
      for (int k = 0; k < kTile / kLinesAtOnce; ++k) {
        const int64_t row = top + first_line + k * kLinesAtOnce;
        if (row < args.rows && left + along < args.cols)
          units[k] = UnitAt<Unit>(source, row * args.source_stride);
      }
      OD_UNROLL
      for (int k = 0; k < kTile / kLinesAtOnce; ++k)
        tile[(first_line + k * kLinesAtOnce) * kPitch + along] = units[k];
      Barrier();
      OD_UNROLL
      for (int k = 0; k < kTile / kLinesAtOnce; ++k) {
        const int line = first_line + k * kLinesAtOnce;
        if (left + line < args.cols && top + along < args.rows)
          UnitAt<Unit>(target, (left + line) * args.target_stride) = tile[along * kPitch + line];
      }
      Barrier();
    }
  }
};

template <class Unit>
struct Pieces {
  using Args = PiecesArgs;

  OD_KERNEL static void Run(const Args& args, const Thread& thread) {
    const Args::Piece& piece = args.pieces[thread.item];
    auto* own = static_cast<Unit*>(piece.data);
    thread.ForEachIndex(args.rows * piece.width.value(), [&](int64_t i) {
      const auto [row, column] = piece.width.Divide(i);
      Unit& in_whole = static_cast<Unit*>(args.whole)[row * args.pitch + piece.start + column];
      if (args.direction == Direction::kJoin) {
        in_whole = own != nullptr ? own[i] : Unit{};
      } else if (own != nullptr) {
        own[i] = in_whole;
      }
    });
  }
};

template <class Unit>
struct Gather {
  using Args = GatherArgs;

  OD_KERNEL static void Run(const Args& args, const Thread& thread) {
    const auto* source = static_cast<const Unit*>(args.source);
    thread.ForEachIndex(args.count, [&](int64_t i) {
      const auto [line, column] = args.inner.Divide(i);
      const auto [outer, pick] = args.picks.Divide(line);
      const int64_t batch = args.outer_per_batch.Divide(outer).quotient;
      const auto row = Load<int64_t>(args.indices, batch * args.picks.value() + pick);
      static_cast<Unit*>(args.target)[i] =
          source[(outer * args.rows + row) * args.inner.value() + column];
    });
  }
};

template <class Unit>
struct OneHot {
  using Args = OneHotArgs;

  OD_KERNEL static void Run(const Args& args, const Thread& thread) {
    const Unit on = *static_cast<const Unit*>(args.on);
    const Unit off = *static_cast<const Unit*>(args.off);
    thread.ForEachIndex(args.count, [&](int64_t i) {
      const auto [line, column] = args.inner.Divide(i);
      const auto [outer, level] = args.depth.Divide(line);
      const auto hot = Load<int64_t>(args.indices, outer * args.inner.value() + column);
      static_cast<Unit*>(args.target)[i] = hot == level ? on : off;
    });
  }
};

template <template <class> class Body>
Kernel KernelForUnit(size_t unit, size_t shared_units = 0) {
  const size_t shared_bytes = shared_units * unit;
  switch (unit) {
    case 1: return KernelOf<Body<uint8_t>>(shared_bytes);
    case 2: return KernelOf<Body<uint16_t>>(shared_bytes);
    case 4: return KernelOf<Body<uint32_t>>(shared_bytes);
    case 8: return KernelOf<Body<uint64_t>>(shared_bytes);
    default: return KernelOf<Body<uint4>>(shared_bytes);
  }
}

}  // namespace

Kernel CopyKernel(size_t unit) { return KernelForUnit<Copy>(unit); }
Kernel TransposeKernel(size_t unit) {
  return KernelForUnit<Transpose>(unit, TransposeArgs::kTile * Transpose<uint8_t>::kPitch);
}
Kernel PiecesKernel(size_t unit) { return KernelForUnit<Pieces>(unit); }
Kernel GatherKernel(size_t unit) { return KernelForUnit<Gather>(unit); }
Kernel OneHotKernel(size_t unit) { return KernelForUnit<OneHot>(unit); }

}  // namespace gpu
