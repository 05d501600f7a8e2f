// A generation's candidate build, and what all sessions have found out about it.
#pragma once

#include "registry/generation.h"

namespace opdock::internal {

// Adds `more` to `total`, which keeps its own divergence if it has one.
void Accumulate(Comparison& total, Comparison more);

// Thread-safe.
class Shadow {
 public:
  Shadow(ShadowConfig config, std::shared_ptr<const Generation> active,
         std::shared_ptr<const Generation> candidate)
      : config_(std::move(config)), active_(std::move(active)), candidate_(std::move(candidate)) {}

  const ShadowConfig& config() const { return config_; }
  const std::shared_ptr<const Generation>& active() const { return active_; }
  const std::shared_ptr<const Generation>& candidate() const { return candidate_; }

  // Counts a live run, and tells whether it is one to sample.
  bool CountRun() { return runs_.fetch_add(1, std::memory_order_relaxed) % config_.every == 0; }
  // Logs the first divergence.
  void Add(Comparison comparison);
  Comparison Report() const;
  // Logs the report, if it has grown since it was last logged.
  void LogReport();

 private:
  const ShadowConfig config_;
  const std::shared_ptr<const Generation> active_;
  const std::shared_ptr<const Generation> candidate_;
  std::atomic<uint64_t> runs_ = 0;
  mutable Mutex mutex_;
  Comparison total_ OPDOCK_GUARDED_BY(mutex_);
  int64_t runs_logged_ OPDOCK_GUARDED_BY(mutex_) = 0;
};

}  // namespace opdock::internal
