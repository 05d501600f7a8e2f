#include <opdock/ops.h>
#include <opdock/train/schedule.h>

#include <numbers>

namespace opdock::train {

Output RateFraction(const Scope& scope, const Schedule& schedule, Output steps_taken) {
  const auto [warmup_steps, cosine_steps, final_fraction] = schedule;
  const bool is_fraction = final_fraction >= 0 && final_fraction <= 1;
  if (warmup_steps < 0 || cosine_steps < 0 || !is_fraction) {
    throw Error(Code::kInvalidArgument,
                "a schedule's steps must not be negative, and its final_fraction must lie between "
                "0 and 1");
  }
  const Scope inner = scope.With("schedule");
  const Output step = ops::Cast(inner, steps_taken, DType::kFloat64);
  // From 0 to 1, over the `count` steps after `first`.
  const auto progress = [&](int64_t first, int64_t count) {
    return ops::ClipByValue(inner, ops::RealDiv(inner, ops::Sub(inner, step, first), count), 0, 1);
  };
  const Output rise = warmup_steps > 0 ? progress(0, warmup_steps) : inner.Value(1, step.dtype());
  if (cosine_steps == 0) return rise;
  const Output angle = ops::Mul(inner, progress(warmup_steps, cosine_steps), std::numbers::pi);
  const double amplitude = (1 - final_fraction) / 2;
  const Output wave = ops::Mul(inner, ops::AddV2(inner, ops::Cos(inner, angle), 1), amplitude);
  return ops::Mul(inner, rise, ops::AddV2(inner, wave, final_fraction));
}

}  // namespace opdock::train
