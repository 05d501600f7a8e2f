// Reductions. Terms are joined in double, so that no part of a float result overflows, and in an
// order that depends on the shape alone.
#include "kernels/elements.h"

namespace gpu {
namespace {

OD_KERNEL double Start(ReduceOp op) {
  switch (op) {
    case ReduceOp::kProduct:
    case ReduceOp::kAll: return 1;
    case ReduceOp::kMax: return -kInfinity<double>;
    case ReduceOp::kMin: return kInfinity<double>;
    default: return 0;
  }
}

OD_KERNEL double Join(ReduceOp op, double a, double b) {
  switch (op) {
    case ReduceOp::kSum: return a + b;
    case ReduceOp::kProduct: return a * b;
    case ReduceOp::kMax:
    case ReduceOp::kAny: return Larger(a, b);
    default: return Smaller(a, b);
  }
}

// Sums have a build of their own, without the choice among the ops.
template <class Wide, int N, bool kSums>
struct Reduce {
  using Args = ReduceArgs;
  using Values = Pack<Wide, N>;
  static constexpr int kLoadsInFlight = 4;

  OD_KERNEL static ReduceOp OpOf(const Args& args) { return kSums ? ReduceOp::kSum : args.fold.op; }

  OD_KERNEL static Values CentersOf(const Args& args, int64_t output) {
    if (!kSums || args.fold.centers.data == nullptr) return {};
    if (args.lanes_are_outputs != 0) return LoadPack<Wide, N>(args.fold.centers, output);
    return Repeat<N>(Load<Wide>(args.fold.centers, output));
  }

  // Folds the terms from `term` on, `stride` apart, of the outputs from `output` on.
  OD_KERNEL static Pack<double, N> FoldTerms(const Args& args, int64_t output, int64_t term,
                                             int64_t end, int stride) {
    const ReduceOp op = OpOf(args);
    const bool has_factors = kSums && args.fold.factors.data != nullptr;
    const int64_t base = args.kept.At(output)[0];
    const Values centers = CentersOf(args, output);
    auto totals = Repeat<N>(Start(op));
    for (; term < end; term += kLoadsInFlight * stride) {
      std::array<Values, kLoadsInFlight> xs{};
      std::array<Values, kLoadsInFlight> factors{};
      OD_UNROLL
      for (int k = 0; k < kLoadsInFlight; ++k) {
        if (term + k * stride >= end) break;
        const int64_t at = base + args.folded.At(term + k * stride)[0];
        xs[k] = LoadPack<Wide, N>(args.input, at);
        if (has_factors) factors[k] = LoadPack<Wide, N>(args.fold.factors, at);
      }
      OD_UNROLL
      for (int lane = 0; lane < N; ++lane) {
        OD_UNROLL
        for (int k = 0; k < kLoadsInFlight; ++k) {
          Wide x = xs[k][lane] - centers[lane];
          if (has_factors) x *= factors[k][lane];
          double value = x;
          if (kSums && args.fold.squares != 0) value *= value;
          if (term + k * stride < end) totals[lane] = Join(op, totals[lane], value);
        }
      }
    }
    return totals;
  }

  OD_KERNEL static void Run(const Args& args, const Thread& thread) {
    const ReduceOp op = OpOf(args);
    const auto join = [op](double a, double b) { return Join(op, a, b); };
    const auto width = static_cast<int>(args.width);
    const auto step = static_cast<int>(args.step);
    const int team = step == 1 ? thread.index / width : thread.index % step;
    const int member = thread.index / step % width;
    const int output_lanes = args.lanes_are_outputs != 0 ? N : 1;
    const int term_lanes = N / output_lanes;
    const int outputs_per_block = kThreads / width * output_lanes;
    const int64_t begin = thread.item * args.terms_per_part;
    const int64_t end = std::min(begin + args.terms_per_part, args.terms);

    for (int64_t first = thread.block * outputs_per_block; first < args.outputs;
         first += thread.blocks * outputs_per_block) {
      const int64_t output = first + team * output_lanes;
      Pack<double, N> totals{};
      if (output < args.outputs)
        totals = FoldTerms(args, output, begin + member * term_lanes, end, width * term_lanes);
      OD_UNROLL
      for (int lane = 1; lane < N; ++lane) {
        if (term_lanes > 1) totals[0] = join(totals[0], totals[lane]);
      }
      OD_UNROLL
      for (int lane = 0; lane < N; ++lane) {
        if (lane == output_lanes) break;
        const double total = thread.JoinTeam(totals[lane], width, step, join);
        if (member != 0 || output >= args.outputs) continue;
        Store(args.output, thread.item * args.outputs + output + lane,
              total / static_cast<double>(args.fold.divisor));
      }
    }
  }
};

template <class Wide, int N>
using Sum = Reduce<Wide, N, true>;
template <class Wide, int N>
using Other = Reduce<Wide, N, false>;

}  // namespace

Kernel ReduceKernel(Lanes lanes, ReduceOp op) {
  return op == ReduceOp::kSum ? KernelFor<Sum>(lanes, kTeamBytes)
                              : KernelFor<Other>(lanes, kTeamBytes);
}

}  // namespace gpu
