// The feeds of a few recent runs of a runtime, for a trial to replay.
//
// Each plan's first run is kept. Where builds are watched, so is one every two seconds after that,
// and feeds may be larger. So is each session's last run on which a shadow diverged. The state is
// not kept: a trial takes it as it is then.
#pragma once

#include <list>

#include "exec/observer.h"
#include "services/replay/messages.h"

namespace opdock::internal {

class SessionState;

// Thread-safe.
class RecentRuns {
 public:
  // Every run asks this, so it takes no lock and writes nothing.
  bool IsDue(const Plan& plan) const {
    const Slot& slot = slots_[plan.id % slots_.size()];
    if (plan.id > slot.newest_plan.load(std::memory_order_relaxed)) return true;
    const Clock::time_point due = slot.due.load(std::memory_order_relaxed);
    return due != Clock::time_point::max() && Clock::now() >= due;
  }
  void Keep(RunContext& run, const Plan& plan, const RunArguments& arguments);
  void KeepDiverged(SessionState& session, const RunArguments& arguments);
  // Comes before the session ends.
  void Forget(const SessionState& session);

  // Runs them again on the active builds: those that diverged, and then the latest first. Those
  // that fail are left out.
  std::vector<Replay> Rehearse(const std::shared_ptr<const Generation>& active);

 private:
  using Clock = std::chrono::steady_clock;

  struct Slot {
    std::atomic<uint64_t> newest_plan = 0;
    std::atomic<Clock::time_point> due = Clock::time_point::max();
  };
  struct Run {
    Run(SessionState& owner, const RunArguments& arguments);

    SessionState* session;
    std::vector<Feed> feeds;
    std::vector<Output> fetches;
    std::vector<Operation> targets;
    size_t bytes;
  };

  std::array<Slot, 64> slots_;  // by a plan's id
  Mutex rehearsing_;            // held while the sessions of `runs_` are used; before `mutex_`
  Mutex mutex_;
  std::list<Run> runs_ OPDOCK_GUARDED_BY(mutex_);  // the latest first
  std::list<Run> diverged_ OPDOCK_GUARDED_BY(mutex_);
};

}  // namespace opdock::internal
