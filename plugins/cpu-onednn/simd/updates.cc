// The update rules on vectors: one pass over memory for each.

#include "simd/vector.h"

namespace isa = tuned::OPDOCK_ISA;

template <>
struct update::Math<isa::Vec> {
  using Vec = isa::Vec;
  static Vec Sqrt(Vec x) { return isa::Sqrt(x); }
  static Vec OverSqrt(Vec x, Vec y) { return isa::OverSqrt(x, y); }
  static Vec Abs(Vec x) { return isa::Abs(x); }
  [[gnu::noinline, gnu::cold]] static Vec Pow(Vec x, float power) {
    for (int i = 0; i < isa::kLanes; ++i) x[i] = std::pow(x[i], power);
    return x;
  }
};

namespace tuned::OPDOCK_ISA {
namespace {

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
      Vec values[] = {access.Load(state[kState] + row.state + i)...};
      rule(access.Load(gradient + row.gradient + i), values[kState]...);
      (access.Store(state[kState] + row.state + i, values[kState]), ...);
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

constexpr auto kUpdates = Bind(update::AllRules());

}  // namespace

std::span<const update::Binding> UpdateBindings() { return kUpdates; }

}  // namespace tuned::OPDOCK_ISA
