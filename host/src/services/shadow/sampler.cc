#include "services/shadow/sampler.h"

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

void Sampler::Compare(SessionState& session, const std::shared_ptr<Shadow>& shadow,
                      std::unique_ptr<Sample> sample) {
  if (!mutex_.try_lock()) return;
  const MutexLock lock(mutex_, std::adopt_lock);
  if (IsBusy()) return;
  if (shadow_ != shadow) {
    rehearsal_ = std::make_unique<Rehearsal>(session, shadow->active(), shadow->candidate(),
                                             shadow->config().tolerance);
    shadow_ = shadow;
  }
  // The job needs no lock: neither is replaced while it compares.
  Shadow& report = *shadow_;
  Rehearsal& rehearsal = *rehearsal_;
  is_comparing_ = true;
  job_.Start([this, &report, &rehearsal, owned = std::move(sample)]() mutable {
    const ForkBarrier barrier;
    try {
      report.Add(rehearsal.Compare(*owned));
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
  if (shadow_ != nullptr) shadow_->LogReport();
}

void Sampler::Wait() {
  const MutexLock lock(mutex_);
  WaitLocked();
}

void Sampler::DropPlans() {
  const MutexLock lock(mutex_);
  WaitLocked();
  rehearsal_.reset();
  shadow_.reset();
}

}  // namespace opdock::internal
