// Softmax and layer norm. A team of threads goes over its row three times, and after the first
// finds it in the cache. Each thread writes only what it alone reads, so both can work in place.
#include "kernels/elements.h"

namespace gpu {
namespace {

// One thread's share of a row. Past the last row it is empty, but must still take part in folds.
template <int N>
struct Row {
  // Calls `body(offset, column)` for each vector.
  template <class Body>
  OD_KERNEL void ForEach(const Body& body) const {
    const int64_t length = number < rows.count ? rows.length : 0;
    for (int64_t column = member * N; column < length; column += rows.width * N)
      body(number * rows.length + column, column);
  }

  // Joins all lanes of `terms(offset, column)` over the whole row.
  template <class Join, class Terms>
  OD_KERNEL double Fold(double start, const Join& join, const Terms& terms) const {
    double total = start;
    ForEach([&](int64_t at, int64_t column) {
      const auto values = terms(at, column);
      OD_UNROLL
      for (int lane = 0; lane < N; ++lane) total = join(total, static_cast<double>(values[lane]));
    });
    return thread.JoinTeam(total, static_cast<int>(rows.width), 1, join);
  }
  template <class Terms>
  OD_KERNEL double Sum(const Terms& terms) const {
    return Fold(0, [](auto a, auto b) { return a + b; }, terms);
  }

  const Thread& thread;
  const Rows& rows;
  int64_t number;
  int member;
};

template <int N, class Body>
OD_KERNEL void ForEachRow(const Thread& thread, const Rows& rows, const Body& body) {
  const auto width = static_cast<int>(rows.width);
  const int teams = kThreads / width;
  for (int64_t first = thread.block * teams; first < rows.count; first += thread.blocks * teams)
    body(Row<N>{thread, rows, first + thread.index / width, thread.index % width});
}

template <class Wide, int N, class Function>
OD_KERNEL Pack<Wide, N> LoadAndMap(Array array, int64_t at, const Function& function) {
  Pack<Wide, N> values = LoadPack<Wide, N>(array, at);
  OD_UNROLL
  for (int lane = 0; lane < N; ++lane) values[lane] = function(values[lane]);
  return values;
}

template <class Wide, int N>
struct Softmax {
  using Args = SoftmaxArgs;
  using Values = Pack<Wide, N>;

  OD_KERNEL static void Run(const Args& args, const Thread& thread) {
    ForEachRow<N>(thread, args.rows, [&](const Row<N>& row) {
      const auto largest = static_cast<Wide>(row.Fold(
          -kInfinity<double>, [](auto a, auto b) { return Larger(a, b); },
          [&](int64_t at, int64_t) { return LoadPack<Wide, N>(args.logits, at); }));
      const auto total = static_cast<Wide>(row.Sum([&](int64_t at, int64_t) {
        return LoadAndMap<Wide, N>(args.logits, at, [&](Wide x) { return std::exp(x - largest); });
      }));
      const Wide log_total = std::log(total);
      if (args.op == SoftmaxOp::kCrossEntropy || args.op == SoftmaxOp::kSparseCrossEntropy)
        return WriteCrossEntropy(args, row, largest, total, log_total);

      const Wide inverse = 1 / total;
      row.ForEach([&](int64_t at, int64_t) {
        StorePack(args.output, at, LoadAndMap<Wide, N>(args.logits, at, [&](Wide x) {
                    return args.op == SoftmaxOp::kLogSoftmax ? x - largest - log_total
                                                             : std::exp(x - largest) * inverse;
                  }));
      });
    });
  }

  OD_KERNEL static void WriteCrossEntropy(const Args& args, const Row<N>& row, Wide largest,
                                          Wide total, Wide log_total) {
    const bool is_dense = args.op == SoftmaxOp::kCrossEntropy;
    const double loss = row.Sum([&](int64_t at, int64_t column) {
      const int64_t label = is_dense ? -1 : Load<int64_t>(args.labels, row.number);
      const Values targets = is_dense ? LoadPack<Wide, N>(args.labels, at) : Values{};
      const Values logits = LoadPack<Wide, N>(args.logits, at);
      Values gradients;
      Values shares;
      OD_UNROLL
      for (int lane = 0; lane < N; ++lane) {
        const bool is_label = column + lane == label;
        const Wide target = is_label ? 1 : targets[lane];
        const Wide shifted = logits[lane] - largest;
        gradients[lane] = std::exp(shifted) / total - target;
        shares[lane] = is_dense || is_label ? target * (log_total - shifted) : 0;
      }
      StorePack(args.output, at, gradients);
      return shares;
    });
    if (row.member == 0 && row.number < args.rows.count)
      Store(args.losses, row.number, static_cast<Wide>(loss));
  }
};

template <int N>
struct LayerNorm {
  using Args = LayerNormArgs;
  using Values = Pack<float, N>;

  OD_KERNEL static Values LoadOr(float unset, Array array, int64_t column) {
    return array.data != nullptr ? LoadPack<float, N>(array, column) : Repeat<N>(unset);
  }

  OD_KERNEL static void Run(const Args& args, const Thread& thread) {
    const auto length = static_cast<double>(args.rows.length);
    ForEachRow<N>(thread, args.rows, [&](const Row<N>& row) {
      const double sum =
          row.Sum([&](int64_t at, int64_t) { return LoadPack<float, N>(args.x, at); });
      const auto mean = static_cast<float>(sum / length);
      const double squares = row.Sum([&](int64_t at, int64_t) {
        return LoadAndMap<float, N>(args.x, at, [&](float x) { return (x - mean) * (x - mean); });
      });
      const auto variance = static_cast<float>(squares / length);
      const float inverse = 1 / std::sqrt(variance + BitCast<float>(args.epsilon_bits));

      row.ForEach([&](int64_t at, int64_t column) {
        Values values = LoadPack<float, N>(args.x, at);
        const Values scales = LoadOr(1, args.scale, column);
        const Values shifts = LoadOr(0, args.shift, column);
        OD_UNROLL
        for (int lane = 0; lane < N; ++lane) {
          const float factor = inverse * scales[lane];
          if (args.is_multiplied_out != 0) {
            values[lane] = Product(values[lane], factor) + (shifts[lane] - Product(mean, factor));
          } else {
            values[lane] = (values[lane] - mean) * inverse * scales[lane] + shifts[lane];
          }
        }
        StorePack(args.y, at, values);
      });
    });
  }

  // Rounded on its own. If only one of two equal products were fused with its sum, a constant row
  // would not cancel.
  OD_KERNEL static float Product(float a, float b) {
#ifdef __CUDA_ARCH__
    return __fmul_rn(a, b);
#else
    return a * b;
#endif
  }
};

}  // namespace

Kernel SoftmaxKernel(Lanes lanes) { return KernelFor<Softmax>(lanes, kTeamBytes); }

Kernel LayerNormKernel(Lanes lanes) {
  return lanes == Lanes::kFloats ? KernelOf<LayerNorm<kLanes>>(kTeamBytes)
                                 : KernelOf<LayerNorm<1>>(kTeamBytes);
}

}  // namespace gpu
