// Holds an op's gradient against finite differences of its kernel.

#include <fmt/core.h>

#include <cmath>

#include "conform/checks.h"

namespace opdock::conform {
namespace {

constexpr int kSamplesPerInput = 12;

bool IsPrecise(DType dtype) { return dtype == DType::kFloat32 || dtype == DType::kFloat64; }

// The weighted sum of the changes from one outcome to another. NaN if there is no such thing.
double Change(const Outcome& from, const Outcome& to, const std::vector<Tensor>& weights) {
  if (to.error) return NAN;
  double sum = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (!weights[i]) continue;
    if (to.values[i].shape() != weights[i].shape()) return NAN;
    const std::vector<double> weight = ToNumbers(weights[i]);
    const std::vector<double> before = ToNumbers(from.values[i]);
    const std::vector<double> after = ToNumbers(to.values[i]);
    for (size_t j = 0; j < weight.size(); ++j) {
      const bool stays = after[j] == before[j] || (std::isnan(after[j]) && std::isnan(before[j]));
      if (!stays) sum += weight[j] * (after[j] - before[j]);
    }
  }
  return sum;
}

Case Nudged(Case test, int input, int64_t element, double step) {
  Tensor& value = test.inputs[input].value;
  std::vector<double> numbers = ToNumbers(value);
  numbers[element] += step;
  value = FromNumbers(value.dtype(), value.shape(), numbers);
  return test;
}

// Some standard gradients are no derivatives, on purpose: they assume labels that sum to one, say.
bool MatchesReference(const Harness& harness, const Case& test, const std::vector<Tensor>& weights,
                      int input, const Tensor& gradient) try {
  const Tensor wanted = Trial(harness.reference, test).Gradient(test, weights, input);
  if (!wanted || !gradient) return !wanted && !gradient;
  return Mismatch(gradient, wanted, {.at_least = DeclaredTolerance(harness.options)}).empty();
} catch (const Error&) {
  return false;
}

}  // namespace

Verdict CheckGradient(Harness& harness, const std::string& op, const Case& test, Random random) {
  Trial trial(*harness.tested, test);
  if (const std::string why = Declined(trial, op); !why.empty()) return Verdict::Skipped(why);
  const Outcome base = trial.Run(test);
  if (base.error) return Verdict::Skipped(base.error->what());
  std::vector<Tensor> weights;
  weights.reserve(base.values.size());
  for (const Tensor& y : base.values) {
    weights.push_back(IsPrecise(y.dtype()) ? RandomTensor(random, y.dtype(), y.shape()) : Tensor());
  }
  if (std::ranges::none_of(weights, &Tensor::operator bool)) {
    return Verdict::Skipped("no output is float or double");
  }

  const bool is_own = harness.ops.at(op).plugin == kTested;
  Verdict verdict = Verdict::Skipped("the op is smooth at none of the points tried");
  for (int input = 0; input < std::ssize(test.inputs); ++input) {
    const Tensor& x = test.inputs[input].value;
    if (test.inputs[input].role != Case::Role::kFed || !IsPrecise(x.dtype())) continue;
    Tensor gradient;
    try {
      gradient = trial.Gradient(test, weights, input);
    } catch (const Error& error) {
      const std::string why = fmt::format("input {} has no gradient: {}", input, error.what());
      return is_own ? Verdict::Failed(why) : Verdict::Skipped(why);
    }
    if (gradient && gradient.shape() != x.shape()) {
      return Verdict::Failed(fmt::format("the gradient of input {} has shape {}, not {}", input,
                                         gradient.shape().ToString(), x.shape().ToString()));
    }
    const std::vector<double> said = gradient ? ToNumbers(gradient) : std::vector<double>(x.size());
    const bool is_fine = x.dtype() == DType::kFloat64 && base.values[0].dtype() == x.dtype();
    const double step = is_fine ? 0x1p-18 : 0x1p-8;
    for (int64_t sample = 0; sample < std::min<int64_t>(x.size(), kSamplesPerInput); ++sample) {
      const int64_t at = x.size() <= kSamplesPerInput ? sample : random.Below(x.size());
      const double ahead = Change(base, trial.Run(Nudged(test, input, at, step)), weights) / step;
      const double behind =
          Change(base, trial.Run(Nudged(test, input, at, -step)), weights) / -step;
      const double slope = (ahead + behind) / 2;
      const double allowed = (is_fine ? 1e-4 : 2e-2) * (1 + std::abs(slope));
      if (!(std::abs(ahead - behind) <= allowed)) continue;  // at a kink, a pole or a NaN
      verdict = {Verdict::Kind::kHeld};
      if (std::abs(said[at] - slope) <= allowed) continue;
      const bool is_standard = !is_own || !harness.options.reference.empty();
      if (is_standard && MatchesReference(harness, test, weights, input, gradient)) break;
      return Verdict::Failed(
          fmt::format("the gradient of element {} of input {} is {:.6}, but finite differences "
                      "give {:.6}",
                      at, input, said[at], slope));
    }
  }
  return verdict;
}

}  // namespace opdock::conform
