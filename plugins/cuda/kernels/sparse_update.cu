// Sparse updates. The indices arrive sorted, with repeats in their given order. The threads of a
// row's first occurrence apply all of its steps, which gives the sequential result.
#include "kernels/rules.h"

namespace gpu {
namespace {

template <template <class> class Rule, class Wide>
struct Sparse {
  using Args = SparseArgs;
  using Bound = BoundRule<Rule, Wide>;

  OD_KERNEL static void Run(const Args& args, const Thread& thread) {
    if (*args.fault_flag != 0) return;
    const Update& update = *args.update;
    const Bound rule(update);
    const int64_t dtype = std::is_same_v<Wide, double> ? OD_FLOAT64 : update.dtype;
    const int64_t width = args.width.value();
    const auto row_of = [&](int64_t k) { return args.keys[k] >> args.position_bits; };
    thread.ForEachIndex(args.rows * width, [&](int64_t i) {
      auto [k, column] = args.width.Divide(i);
      const uint64_t row = row_of(k);
      if (k > 0 && row_of(k - 1) == row) return;
      const int64_t at = row * width + column;
      OD_NO_UNROLL
      for (; k < args.rows && row_of(k) == row; ++k) {
        const int64_t position = args.keys[k] - (row << args.position_bits);
        const int64_t source = (position * width + column) * args.gradient_step;
        typename Bound::State state;
        OD_UNROLL
        for (int a = 0; a < Bound::kStates; ++a)
          state[a] = Load<Wide>({update.state[a], dtype}, at);
        rule(Load<Wide>({update.gradient, dtype}, source), state);
        OD_UNROLL
        for (int a = 0; a < Bound::kStates; ++a) Store({update.state[a], dtype}, at, state[a]);
      }
    });
  }
};

template <template <class> class Rule>
Kernel Find(od_dtype dtype) {
  return dtype == OD_FLOAT64 ? KernelOf<Sparse<Rule, double>>() : KernelOf<Sparse<Rule, float>>();
}

template <template <class> class Rule>
constexpr RuleKernel Describe() {
  if constexpr (BoundRule<Rule, float>::kHasIndices) {
    return {&Rule<float>::kFamily, &Find<Rule>};
  } else {
    return {&Rule<float>::kFamily, nullptr};
  }
}

template <template <class> class... Rules>
std::span<const RuleKernel> List(update::RuleList<Rules...> /*rules*/) {
  static constexpr std::array kList{Describe<Rules>()...};
  return kList;
}

}  // namespace

std::span<const RuleKernel> SparseRules() { return List(update::AllRules()); }
Kernel ScatterAddKernel(od_dtype dtype) { return Find<Add>(dtype); }
Kernel ScatterSubKernel(od_dtype dtype) { return Find<Subtract>(dtype); }
Kernel ScatterUpdateKernel(od_dtype dtype) { return Find<Replace>(dtype); }

}  // namespace gpu
