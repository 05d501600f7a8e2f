// Every Apply* op: dense and sparse, on refs and on resources. common/update_rules.h has the maths.
#include "common/update_driver.h"

namespace portable {
namespace {

// The 16-bit floats are widened first, and rounded only when they are stored.
template <template <class> class Rule, class T>
void UpdateRows(const update::Task& task, std::span<const update::Row> rows, int64_t width) {
  using Wide = od::Wide<T>;
  const Rule<Wide> rule = update::MakeRule<Rule, Wide>(task);
  [&]<size_t... kState>(std::index_sequence<kState...>) {
    for (const update::Row& row : rows) {
      const std::array state{static_cast<T*>(task.state[kState]) + row.state...};
      const T* gradient = static_cast<const T*>(task.gradient) + row.gradient;
      for (int64_t i = 0; i < width; ++i) {
        std::array values{static_cast<Wide>(state[kState][i])...};
        rule(static_cast<Wide>(gradient[i]), values[kState]...);
        ((state[kState][i] = static_cast<T>(values[kState])), ...);
      }
    }
  }(update::StateIndices<Rule<Wide>>());
}

template <template <class> class Rule, uint32_t kNeeded, class... Ts>
void RegisterIfSupported(const od::Plugin& plugin) {
  if constexpr ((Rule<float>::kFamily.traits & kNeeded) == kNeeded) {
    static constexpr std::array kBindings{
        update::Binding{&Rule<float>::kFamily, &UpdateRows<Rule, Ts>}...};
    size_t next = 0;
    (update::Register(plugin, od::kDType<Ts>, kBindings[next++]), ...);
  }
}

template <template <class> class... Rules>
void RegisterRules(const od::Plugin& plugin, update::RuleList<Rules...> /*rules*/) {
  (RegisterIfSupported<Rules, 0, float, double>(plugin), ...);
  (RegisterIfSupported<Rules, update::kHalf, od::Half>(plugin), ...);
  (RegisterIfSupported<Rules, update::kBFloat16, od::BFloat16>(plugin), ...);
  (RegisterIfSupported<Rules, update::kComplex, std::complex<float>, std::complex<double>>(plugin),
   ...);
}

}  // namespace

void RegisterOptimizers(od::Plugin& plugin) { RegisterRules(plugin, update::AllRules()); }

}  // namespace portable
