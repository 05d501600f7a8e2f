// The pooling that is not left to cuDNN. A gradient's threads each collect for one input cell, so
// they need no atomics and repeat bit for bit.
#include "kernels/elements.h"

namespace gpu {
namespace {

struct Range {
  OD_KERNEL int64_t size() const { return end - begin; }
  int64_t begin, end;
};

// The input cells under a window.
OD_KERNEL Range Cells(const Extent& axis, int64_t output) {
  const int64_t start = output * axis.stride - axis.pad;
  return {std::max(start, int64_t{0}), std::min(start + axis.window, axis.input)};
}

// The windows over an input cell.
OD_KERNEL Range Windows(const Extent& axis, int64_t cell) {
  const int64_t padded = cell + axis.pad;
  return {padded < axis.window ? 0 : (padded - axis.window) / axis.stride + 1,
          std::min(padded / axis.stride + 1, axis.output)};
}

// A place in a batch of images of the given size.
struct Place {
  OD_KERNEL Place(int64_t at, int64_t height, int64_t width, int64_t channels)
      : channel(at % channels),
        col(at / channels % width),
        row(at / channels / width % height),
        image(at / channels / width / height) {}

  OD_KERNEL int64_t Input(const PoolArgs& args, int64_t r, int64_t c) const {
    return ((image * args.rows.input + r) * args.cols.input + c) * args.channels + channel;
  }
  OD_KERNEL int64_t Output(const PoolArgs& args, int64_t r, int64_t c) const {
    return ((image * args.rows.output + r) * args.cols.output + c) * args.channels + channel;
  }

  int64_t channel, col, row, image;
};

template <class Wide, int N, bool kAverages>
struct Forward {
  using Args = PoolArgs;

  OD_KERNEL static void Run(const Args& args, Block block) {
    block.ForEachIndex(args.count / N, [&](int64_t i) {
      const Place place(i * N, args.rows.output, args.cols.output, args.channels);
      const Range rows = Cells(args.rows, place.row);
      const Range cols = Cells(args.cols, place.col);
      Pack<Wide, N> result;
      for (Wide& value : result.lanes) value = kAverages ? 0 : -kInfinity<Wide>;
      for (int64_t r = rows.begin; r < rows.end; ++r) {
        OD_NO_UNROLL
        for (int64_t c = cols.begin; c < cols.end; ++c) {
          const auto x = LoadPack<Wide, N>(args.x, place.Input(args, r, c));
          OD_UNROLL
          for (int n = 0; n < N; ++n) {
            result[n] = kAverages ? result[n] + x[n] : Larger(result[n], x[n]);
          }
        }
      }
      if constexpr (kAverages) {
        for (Wide& value : result.lanes) value /= static_cast<Wide>(rows.size() * cols.size());
      }
      StorePack(args.result, i * N, result);
    });
  }
};

template <class Wide, int N, bool kAverages>
struct Backward {
  using Args = PoolArgs;

  // Whether the cell at `place` is the first of the window's maxima. NaN is the greatest.
  OD_KERNEL static bool Wins(const Args& args, const Place& place, Range rows, Range cols) {
    const int64_t own = place.Input(args, place.row, place.col);
    const auto value = Load<Wide>(args.x, own);
    for (int64_t r = rows.begin; r < rows.end; ++r) {
      OD_NO_UNROLL
      for (int64_t c = cols.begin; c < cols.end; ++c) {
        const int64_t at = place.Input(args, r, c);
        const auto rival = Load<Wide>(args.x, at);
        const bool ties = rival == value || (std::isnan(rival) && std::isnan(value));
        if (ties ? at < own : rival > value || std::isnan(rival)) return false;
      }
    }
    return true;
  }

  OD_KERNEL static void Run(const Args& args, Block block) {
    block.ForEachIndex(args.count / N, [&](int64_t i) {
      const Place place(i * N, args.rows.input, args.cols.input, args.channels);
      const Range down = Windows(args.rows, place.row);
      const Range across = Windows(args.cols, place.col);
      Pack<Wide, N> sum{};
      for (int64_t r = down.begin; r < down.end; ++r) {
        OD_NO_UNROLL
        for (int64_t c = across.begin; c < across.end; ++c) {
          const Range rows = Cells(args.rows, r);
          const Range cols = Cells(args.cols, c);
          if (!kAverages && !Wins(args, place, rows, cols)) continue;
          const auto dy = LoadPack<Wide, N>(args.dy, place.Output(args, r, c));
          const auto shares = static_cast<Wide>(kAverages ? rows.size() * cols.size() : 1);
          OD_UNROLL
          for (int n = 0; n < N; ++n) sum[n] += dy[n] / shares;
        }
      }
      StorePack(args.result, i * N, sum);
    });
  }
};

template <class Wide, int N>
Kernel Find(PoolOp op) {
  switch (op) {
    case PoolOp::kAverage: return KernelOf<Forward<Wide, N, true>>();
    case PoolOp::kAverageGrad: return KernelOf<Backward<Wide, N, true>>();
    case PoolOp::kMax: return KernelOf<Forward<Wide, N, false>>();
    default: return KernelOf<Backward<Wide, 1, false>>();
  }
}

}  // namespace

Kernel PoolKernel(PoolOp op, od_dtype dtype, bool vectors) {
  if (dtype == OD_FLOAT64) return Find<double, 1>(op);
  return vectors ? Find<float, kLanes>(op) : Find<float, 1>(op);
}

}  // namespace gpu
