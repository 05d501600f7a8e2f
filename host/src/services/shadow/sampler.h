// A session's part in shadow mode. A live run only pays for a snapshot; the comparing is done on
// another thread and in a child process, one sample at a time.
#pragma once

#include "base/fork.h"
#include "services/replay/candidate.h"
#include "services/replay/recent_runs.h"
#include "services/replay/rehearsal.h"
#include "services/shadow/shadow.h"

namespace opdock::internal {

// Thread-safe. A live run never waits for it.
class Sampler {
 public:
  // A sample that diverges is left with `recent_runs`, so that later trials repeat it.
  explicit Sampler(RecentRuns& recent_runs) : recent_runs_(recent_runs) {}

  // Before a live run. Null unless it is one to sample, and the last sample is done.
  std::unique_ptr<Sample> Take(Shadow& shadow, const RecordTable& live,
                               const RunArguments& arguments);
  // After that run has succeeded.
  void Compare(SessionState& session, const std::shared_ptr<Shadow>& shadow,
               std::unique_ptr<Sample> sample);
  // Waits for the sample in progress, and logs the report.
  void Wait();
  // The same, and lets go of the builds compared.
  void DropPlans();

 private:
  struct Sides {
    Sides(SessionState& live, std::shared_ptr<Shadow> owner)
        : session(live), shadow(std::move(owner)), active(session, shadow->active()) {}
    void Compare(const Sample& sample, RecentRuns& recent_runs);

    SessionState& session;
    const std::shared_ptr<Shadow> shadow;
    Rehearsal active;
    std::optional<Candidate> candidate;  // from the first sample on
  };

  bool IsBusy() const OPDOCK_REQUIRES(mutex_) { return is_comparing_ && job_.is_started(); }
  void WaitLocked() OPDOCK_REQUIRES(mutex_);

  RecentRuns& recent_runs_;
  Mutex mutex_;
  std::unique_ptr<Sides> sides_ OPDOCK_GUARDED_BY(mutex_);
  std::atomic<bool> is_comparing_ = false;
  BackgroundThread job_ OPDOCK_GUARDED_BY(mutex_);  // last, as its destructor waits
};

}  // namespace opdock::internal
