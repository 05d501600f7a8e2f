// Dense updates. One launch runs a whole batch of them, each in its own row of the grid.
#include "kernels/rules.h"

namespace gpu {
namespace {

template <template <class> class Rule, class Stored, class Wide>
struct Dense {
  using Args = BatchArgs;
  using Bound = BoundRule<Rule, Wide>;
  static constexpr int kStates = Bound::kStates;
  static constexpr int N = sizeof(Stored) == 8 ? 2 : kLanes;
  using Vector = Pack<Stored, N>;

  OD_KERNEL static void Run(const Args& args, const Thread& thread) {
    const Update& update = static_cast<const Update*>(args.items)[thread.item];
    const int64_t count = update.count;
    if (*args.fault_flag != 0 || thread.block * kThreads * N >= count) return;
    const Bound rule(update);
    const int dtype = update.dtype;

    std::array<Stored*, kStates + 1> arrays;  // the state, and then the gradient
    uintptr_t address_bits = 0;
    OD_UNROLL
    for (int a = 0; a <= kStates; ++a) {
      arrays[a] = static_cast<Stored*>(a < kStates ? update.state[a] : update.gradient);
      address_bits |= reinterpret_cast<uintptr_t>(arrays[a]);
    }

    thread.ForEachIndex(CeilDiv(count, N), [&](int64_t i) {
      const int64_t at = i * N;
      const bool is_vector = address_bits % alignof(Vector) == 0 && at + N <= count;
      // All loads come before any arithmetic, so that they are in flight together.
      std::array<Vector, kStates + 1> values;
      if (is_vector) {
        OD_UNROLL
        for (int a = 0; a <= kStates; ++a) values[a] = *reinterpret_cast<Vector*>(arrays[a] + at);
      } else {
        OD_UNROLL
        for (int k = 0; k < (kStates + 1) * N; ++k) {
          values[k / N][k % N] = arrays[k / N][std::min(at + k % N, count - 1)];
        }
      }
      OD_UNROLL
      for (int lane = 0; lane < N; ++lane) {
        typename Bound::State state;
        OD_UNROLL
        for (int a = 0; a < kStates; ++a) state[a] = Widen<Wide>(values[a][lane], dtype);
        rule(Widen<Wide>(values[kStates][lane], dtype), state);
        OD_UNROLL
        for (int a = 0; a < kStates; ++a) values[a][lane] = Narrow<Stored>(state[a], dtype);
      }
      if (is_vector) {
        OD_UNROLL
        for (int a = 0; a < kStates; ++a) *reinterpret_cast<Vector*>(arrays[a] + at) = values[a];
      } else {
        OD_UNROLL
        for (int k = 0; k < kStates * N; ++k) {
          if (at + k % N < count) arrays[k / N][at + k % N] = values[k / N][k % N];
        }
      }
    });
  }
};

struct Count {
  using Args = CountArgs;

  OD_KERNEL static void Run(const Args& args, const Thread& thread) {
    if (thread.index != 0 || (args.fault_flag != nullptr && *args.fault_flag != 0)) return;
    *args.result = *args.count + (args.increment != nullptr ? *args.increment : 0);
  }
};

template <template <class> class Rule>
Kernel Find(od_dtype dtype) {
  switch (dtype) {
    case OD_FLOAT32: return KernelOf<Dense<Rule, float, float>>();
    case OD_FLOAT64: return KernelOf<Dense<Rule, double, double>>();
    default: return KernelOf<Dense<Rule, uint16_t, float>>();
  }
}

template <template <class> class... Rules>
std::span<const RuleKernel> List(update::RuleList<Rules...> /*rules*/) {
  static constexpr std::array kList{RuleKernel{&Rules<float>::kFamily, &Find<Rules>}...};
  return kList;
}

}  // namespace

std::span<const RuleKernel> DenseRules() { return List(update::AllRules()); }
Kernel CountKernel() { return KernelOf<Count>(); }
Kernel AssignAddKernel(od_dtype dtype) { return Find<Add>(dtype); }
Kernel AssignSubKernel(od_dtype dtype) { return Find<Subtract>(dtype); }

}  // namespace gpu
