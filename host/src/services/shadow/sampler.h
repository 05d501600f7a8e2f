// A session's part in shadow mode. A live run only pays for a snapshot; the comparing is done on
// another thread, one sample at a time.
#pragma once

#include <opdock/session.h>

#include "base/fork.h"

#include "memory/record.h"
#include "services/shadow/shadow.h"

namespace opdock::internal {

class Rehearsal;
class SessionState;

// A run, and the state in which it began.
struct Sample {
  Sample(RecordTable& live, std::span<const Feed> run_feeds, std::span<const Output> run_fetches,
         std::span<const Operation> run_targets);

  // Takes over the seeds that random ops drew in a run from this state, so that both sides of a
  // comparison draw the same numbers.
  void AdoptSeeds(RecordTable& after_run);

  RecordTable records{true};
  std::vector<Feed> feeds;
  std::vector<Output> fetches;
  std::vector<Operation> targets;
};

// Thread-safe.
class Sampler {
 public:
  explicit Sampler(SessionState& session) : session_(session) {}

  // Before a live run. Null unless it is one to sample, and the last sample is done.
  std::unique_ptr<Sample> Take(Shadow& shadow, std::span<const Feed> feeds,
                               std::span<const Output> fetches, std::span<const Operation> targets);
  // After that run has succeeded.
  void Compare(const std::shared_ptr<const Generation>& generation, std::unique_ptr<Sample> sample);
  // Waits for the sample in progress, and logs the report.
  void Wait();
  // The same, and lets go of the builds compared.
  void DropPlans();

 private:
  bool IsBusy() const { return is_comparing_ && job_.is_started(); }
  void WaitLocked();

  SessionState& session_;
  std::mutex mutex_;
  std::shared_ptr<const Generation> generation_;  // that `rehearsal_` is for
  std::shared_ptr<Rehearsal> rehearsal_;
  std::atomic<bool> is_comparing_ = false;
  BackgroundThread job_;  // last, as its destructor waits
};

}  // namespace opdock::internal
