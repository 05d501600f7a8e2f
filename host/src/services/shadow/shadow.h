// A generation's candidate build, and what all sessions have found out about it.
#pragma once

#include "registry/generation.h"
#include "services/replay/messages.h"

namespace opdock::internal {

// Thread-safe.
class Shadow {
 public:
  // `candidate` is a private copy of the library that the config of `active` names for its shadow.
  Shadow(std::shared_ptr<const Generation> active, SharedFile candidate);

  const ShadowConfig& config() const { return config_; }
  const std::shared_ptr<const Generation>& active() const { return active_; }
  const SharedFile& candidate() const { return candidate_; }
  const std::string& build_id() const { return build_id_; }
  Setup MakeSetup() const;

  // Counts a live run, and tells whether it is one to sample.
  bool CountRun() {
    return !has_ended_ && runs_.fetch_add(1, std::memory_order_relaxed) % config_.every == 0;
  }
  // Logs the first divergence.
  void Add(Comparison comparison);
  // For a candidate that has crashed, hung or not loaded. That takes the place of any divergence,
  // and no more runs are sampled.
  void End(const Divergence& fate);
  Comparison Report() const;
  // Logs the report, if it has grown since it was last logged.
  void LogReport();

 private:
  void LogDivergence(const Divergence& divergence) const;

  const ShadowConfig config_;
  const std::shared_ptr<const Generation> active_;
  const SharedFile candidate_;
  const std::string build_id_;
  std::atomic<bool> has_ended_ = false;
  std::atomic<uint64_t> runs_ = 0;
  mutable Mutex mutex_;
  Comparison total_ OPDOCK_GUARDED_BY(mutex_);
  int64_t runs_logged_ OPDOCK_GUARDED_BY(mutex_) = 0;
};

}  // namespace opdock::internal
