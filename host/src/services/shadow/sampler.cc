#include "services/shadow/sampler.h"

#include <limits>

#include "base/errors.h"

namespace opdock::internal {

std::unique_ptr<Sample> Sampler::Take(Shadow& shadow, const RecordTable& live,
                                      const RunArguments& arguments) {
  if (!shadow.CountRun()) return nullptr;
  if (!mutex_.try_lock()) return nullptr;
  const bool is_busy = IsBusy();
  mutex_.unlock();
  if (is_busy) return nullptr;
  return std::make_unique<Sample>(live, arguments);
}

void Sampler::Sides::Compare(const Sample& sample, RecentRuns& recent_runs) {
  try {
    if (!candidate || !candidate->is_running()) candidate.emplace(shadow->MakeSetup());
  } catch (const Error& error) {
    shadow->End({.difference = std::numeric_limits<double>::infinity(), .detail = error.what()});
    return;
  }
  Comparison comparison = candidate->Compare(active.RunWarm(sample)).comparison;
  // Before it is reported, since whoever reads the report may start a trial.
  if (comparison.divergence && !sample.restores)
    recent_runs.KeepDiverged(session, sample.arguments());
  if (!candidate->is_running()) return shadow->End(comparison.divergence.value());
  shadow->Add(std::move(comparison));
}

void Sampler::Compare(SessionState& session, const std::shared_ptr<Shadow>& shadow,
                      std::unique_ptr<Sample> sample) {
  if (!mutex_.try_lock()) return;
  const MutexLock lock(mutex_, std::adopt_lock);
  if (IsBusy()) return;
  if (sides_ == nullptr || sides_->shadow != shadow)
    sides_ = std::make_unique<Sides>(session, shadow);
  is_comparing_ = true;
  // The job needs no lock: the sides are not replaced while it compares.
  job_.Start([this, &sides = *sides_, owned = std::move(sample)]() mutable {
    const ForkBarrier barrier;
    try {
      sides.Compare(*owned, recent_runs_);
    } catch (const std::exception& error) {
      Log(LogLevel::kDetail,
          fmt::format("the shadow drops a run that cannot be repeated: {}", error.what()));
    }
    owned.reset();
    is_comparing_ = false;
  });
}

void Sampler::WaitLocked() {
  job_.Join();
  if (sides_ != nullptr) sides_->shadow->LogReport();
}

void Sampler::Wait() {
  const MutexLock lock(mutex_);
  WaitLocked();
}

void Sampler::DropPlans() {
  const MutexLock lock(mutex_);
  WaitLocked();
  sides_.reset();
}

}  // namespace opdock::internal
