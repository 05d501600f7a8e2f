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
OD_KERNEL Range Windows(const Extent& axis, const Divisor& stride, int64_t cell) {
  const int64_t padded = cell + axis.pad;
  return {padded < axis.window ? 0 : stride.Divide(padded - axis.window).quotient + 1,
          std::min(stride.Divide(padded).quotient + 1, axis.output)};
}

// A place in the images that the kernel writes.
struct Place {
  OD_KERNEL Place(const PoolArgs& args, int64_t at) {
    const auto [cell, depth] = args.channels.Divide(at);
    const auto [line, across] = args.width.Divide(cell);
    const auto [number, down] = args.height.Divide(line);
    channel = depth;
    col = across;
    row = down;
    image = number;
  }

  OD_KERNEL int64_t Input(const PoolArgs& args, int64_t r, int64_t c) const {
    return ((image * args.rows.input + r) * args.cols.input + c) * args.channels.value() + channel;
  }
  OD_KERNEL int64_t Output(const PoolArgs& args, int64_t r, int64_t c) const {
    return ((image * args.rows.output + r) * args.cols.output + c) * args.channels.value() +
           channel;
  }

  int64_t channel, col, row, image;
};

OD_KERNEL uint32_t CellNumber(const PoolArgs& args, int64_t row, int64_t col) {
  return static_cast<uint32_t>(row * args.cols.input + col);
}

template <class Wide, int N, PoolOp kOp>
struct Forward {
  using Args = PoolArgs;
  static constexpr bool kAverages = kOp == PoolOp::kAverage;

  OD_KERNEL static void Run(const Args& args, const Thread& thread) {
    thread.ForEachIndex(args.count / N, [&](int64_t i) {
      const Place place(args, i * N);
      const Range rows = Cells(args.rows, place.row);
      const Range cols = Cells(args.cols, place.col);
      auto result = Repeat<N, Wide>(kAverages ? 0 : -kInfinity<Wide>);
      [[maybe_unused]] auto winners = Repeat<N>(CellNumber(args, rows.begin, cols.begin));
      for (int64_t r = rows.begin; r < rows.end; ++r) {
        OD_NO_UNROLL
        for (int64_t c = cols.begin; c < cols.end; ++c) {
          const auto x = LoadPack<Wide, N>(args.source, place.Input(args, r, c));
          OD_UNROLL
          for (int n = 0; n < N; ++n) {
            // NaN is the greatest.
            if (kOp == PoolOp::kWinners && !std::isnan(result[n]) && !(x[n] <= result[n]))
              winners[n] = CellNumber(args, r, c);
            result[n] = kAverages ? result[n] + x[n] : Larger(result[n], x[n]);
          }
        }
      }
      if constexpr (kAverages) {
        for (Wide& value : result.lanes) value /= static_cast<Wide>(rows.size() * cols.size());
      }
      if constexpr (kOp == PoolOp::kWinners) {
        reinterpret_cast<Pack<uint32_t, N>*>(args.winners)[i] = winners;
      } else {
        StorePack(args.result, i * N, result);
      }
    });
  }
};

template <class Wide, int N, bool kAverages>
struct Backward {
  using Args = PoolArgs;

  OD_KERNEL static void Run(const Args& args, const Thread& thread) {
    thread.ForEachIndex(args.count / N, [&](int64_t i) {
      const Place place(args, i * N);
      const Range down = Windows(args.rows, args.row_stride, place.row);
      const Range across = Windows(args.cols, args.col_stride, place.col);
      Pack<Wide, N> sum{};
      for (int64_t r = down.begin; r < down.end; ++r) {
        OD_NO_UNROLL
        for (int64_t c = across.begin; c < across.end; ++c) {
          const int64_t at = place.Output(args, r, c);
          const auto dy = LoadPack<Wide, N>(args.source, at);
          if constexpr (kAverages) {
            const int64_t shares = Cells(args.rows, r).size() * Cells(args.cols, c).size();
            OD_UNROLL
            for (int n = 0; n < N; ++n) sum[n] += dy[n] / static_cast<Wide>(shares);
          } else {
            const auto winners = *reinterpret_cast<const Pack<uint32_t, N>*>(args.winners + at);
            OD_UNROLL
            for (int n = 0; n < N; ++n) {
              if (winners[n] == CellNumber(args, place.row, place.col)) sum[n] += dy[n];
            }
          }
        }
      }
      StorePack(args.result, i * N, sum);
    });
  }
};

template <class Wide, int N>
Kernel Find(PoolOp op) {
  switch (op) {
    case PoolOp::kAverage: return KernelOf<Forward<Wide, N, PoolOp::kAverage>>();
    case PoolOp::kMax: return KernelOf<Forward<Wide, N, PoolOp::kMax>>();
    case PoolOp::kWinners: return KernelOf<Forward<Wide, N, PoolOp::kWinners>>();
    case PoolOp::kAverageGrad: return KernelOf<Backward<Wide, N, true>>();
    default: return KernelOf<Backward<Wide, N, false>>();
  }
}

}  // namespace

Kernel PoolKernel(PoolOp op, Lanes lanes) {
  if (lanes == Lanes::kOneDouble) return Find<double, 1>(op);
  return lanes == Lanes::kFloats ? Find<float, kLanes>(op) : Find<float, 1>(op);
}

}  // namespace gpu
