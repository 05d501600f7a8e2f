// The update rules on vectors: one pass over memory for each.

#include "simd/targets.h"
#define HWY_TARGET_INCLUDE "simd/optimizers.cc"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tuned::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3
Mask IsZeroOrInfinity(Vec x) { return Mask{_mm512_fpclass_ps_mask(x.raw, 0x0e)}; }

// The divider takes 19 cycles for 16 roots, and 11 more to divide by them. One Newton step from the
// CPU's estimate is three times as fast, and within one or two units in the last place.
Vec FastSqrt(Vec x) {
  const Vec inverse = hn::ApproximateReciprocalSqrt(x);
  const Vec root = x * inverse;
  const Vec refined = hn::MulAdd(hn::NegMulAdd(root, root, x), Splat(0.5F) * inverse, root);
  return hn::IfThenElse(IsZeroOrInfinity(x), x, refined);
}
Vec DivideBySqrt(Vec x, Vec y) {
  const Vec inverse = hn::ApproximateReciprocalSqrt(y);
  const Vec error = hn::NegMulAdd(y * inverse, inverse, Splat(1));
  const Vec refined = hn::MulAdd(error, Splat(0.5F) * inverse, inverse);
  return x * hn::IfThenElse(IsZeroOrInfinity(y), inverse, refined);
}
#else
Vec FastSqrt(Vec x) { return hn::Sqrt(x); }
Vec DivideBySqrt(Vec x, Vec y) { return x / hn::Sqrt(y); }
#endif

// The rules also serve scalars, so they mix those with vectors and choose with `?:`. That takes the
// compiler's own vector type, which is what a Vec wraps.
using Lanes [[gnu::vector_size(sizeof(Vec))]] = float;

namespace rules {

template <class V>
struct Math : update::Math<V> {};

template <>
struct Math<Lanes> {
  static Lanes Sqrt(Lanes x) { return FastSqrt(Vec{x}).raw; }
  static Lanes OverSqrt(Lanes x, Lanes y) { return DivideBySqrt(Vec{x}, Vec{y}).raw; }
  static Lanes Abs(Lanes x) { return hn::Abs(Vec{x}).raw; }
  [[gnu::noinline, gnu::cold]] static Lanes Pow(Lanes x, float power) {
    for (int i = 0; i < kLanes; ++i) x[i] = std::pow(x[i], power);
    return x;
  }
};

using update::Family, update::RuleList;
using enum update::Trait;
// Inlining cannot be forced, since update::MakeRule is compiled for no particular target.
#undef OD_RULE
#define OD_RULE inline
#include "common/update_rules-inl.h"

}  // namespace rules

constexpr int64_t kLineFloats = 16;
// How far a sparse update asks for memory ahead of its arithmetic, in cache lines of each tensor.
constexpr int64_t kLinesAhead = 16;

template <template <class> class Rule, size_t... kState>
[[gnu::flatten]] void UpdateRows(const update::Task& task, std::span<const update::Row> rows,
                                 int64_t width, std::index_sequence<kState...> /*states*/) {
  const Rule<float> rule = update::MakeRule<Rule, float>(task);
  const std::array state{static_cast<float*>(task.state[kState])...};
  const auto* gradient = static_cast<const float*>(task.gradient);
  const auto count = std::ssize(rows);
  const int64_t ahead = std::max<int64_t>(1, kLinesAhead * kLineFloats / (width + kLineFloats - 1));

  for (int64_t r = 0; r < count; ++r) {
    const update::Row row = rows[r];
    const update::Row later = rows[std::min(r + ahead, count - 1)];
    ForEachVector(width, [&](int64_t i, auto access) {
      if (count > 1) {
        (__builtin_prefetch(state[kState] + later.state + i), ...);
        __builtin_prefetch(gradient + later.gradient + i);
      }
      Lanes values[] = {access.Load(state[kState] + row.state + i).raw...};
      const Lanes g = access.Load(gradient + row.gradient + i).raw;
      rule(g, values[kState]...);
      (access.Store(state[kState] + row.state + i, Vec{values[kState]}), ...);
    });
  }
}

template <template <class> class Rule>
void Update(const update::Task& task, std::span<const update::Row> rows, int64_t width) {
  UpdateRows<Rule>(task, rows, width, update::StateIndices<Rule<float>>());
}

template <template <class> class... Rules>
constexpr auto Bind(update::RuleList<Rules...> /*rules*/) {
  return std::array{update::Binding{&Rules<float>::kFamily, &Update<Rules>}...};
}

constexpr auto kUpdates = Bind(rules::AllRules());

}  // namespace

void AddOptimizerRoutines(Routines& routines) { routines.updates = kUpdates; }

}  // namespace tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
