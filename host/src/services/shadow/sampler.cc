#include "services/shadow/sampler.h"

#include "base/errors.h"
#include "exec/session_state.h"
#include "services/shadow/rehearsal.h"

namespace opdock::internal {

Sample::Sample(RecordTable& live, std::span<const Feed> run_feeds,
               std::span<const Output> run_fetches, std::span<const Operation> run_targets)
    : feeds(run_feeds.begin(), run_feeds.end()),
      fetches(run_fetches.begin(), run_fetches.end()),
      targets(run_targets.begin(), run_targets.end()) {
  records.CopyFrom(live, [](const Record&) { return true; });
  for (Feed& feed : feeds) {
    if (feed.value && TensorAccess::BufferOf(feed.value)->is_exposed)
      feed.value = TensorAccess::Clone(*TensorAccess::Raw(feed.value));
  }
}

void Sample::AdoptSeeds(RecordTable& after_run) {
  records.CopyFrom(after_run, [](const Record& record) {
    return !record.is_variable && record.tensors.empty();
  });
}

std::unique_ptr<Sample> Sampler::Take(Shadow& shadow, std::span<const Feed> feeds,
                                      std::span<const Output> fetches,
                                      std::span<const Operation> targets) {
  if (!shadow.CountRun()) return nullptr;
  if (const std::unique_lock lock(mutex_, std::try_to_lock); !lock || IsBusy()) return nullptr;
  return std::make_unique<Sample>(session_.records(), feeds, fetches, targets);
}

void Sampler::Compare(const std::shared_ptr<const Generation>& generation,
                      std::unique_ptr<Sample> sample) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || IsBusy()) return;
  const std::shared_ptr<Shadow> shadow = generation->shadow;
  if (generation_ != generation) {
    rehearsal_ = std::make_shared<Rehearsal>(session_, generation, shadow->candidate(),
                                             shadow->config().tolerance);
    generation_ = generation;
  }
  is_comparing_ = true;
  job_.Start([this, shadow = shadow.get(), owned = std::move(sample)]() mutable {
    const ForkBarrier barrier;
    try {
      shadow->Add(rehearsal_->Compare(*owned));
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
  if (generation_ != nullptr) generation_->shadow->LogReport();
}

void Sampler::Wait() {
  const std::lock_guard lock(mutex_);
  WaitLocked();
}

void Sampler::DropPlans() {
  const std::lock_guard lock(mutex_);
  WaitLocked();
  rehearsal_.reset();
  generation_.reset();
}

}  // namespace opdock::internal
