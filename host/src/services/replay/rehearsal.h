// The runtime's half of a comparison. The active builds run a sample on a copy of the state, and
// every result of every kernel is kept by name, for a child process to check a candidate against.
#pragma once

#include <set>

#include "exec/plan_set.h"
#include "services/replay/messages.h"

namespace opdock::internal {

// A run, and the state in which it began.
struct Sample {
  Sample(const RecordTable& live, const RunArguments& run);

  RunArguments arguments() const { return {feeds, fetches, targets}; }

  RecordTable records{/*is_scratch=*/true};
  std::vector<Feed> feeds;
  std::vector<Output> fetches;
  std::vector<Operation> targets;
  bool restores = false;  // so a later trial could find another checkpoint
};

// Not thread-safe.
class Rehearsal {
 public:
  Rehearsal(SessionState& session, std::shared_ptr<const Generation> active);

  // Throws if the run fails. The replay needs neither the session nor this object. Results are kept
  // until they have used up `bytes_left`.
  Replay Run(const Sample& sample, size_t& bytes_left);
  // The same with all results, and with the kernels' caches built, so that their times mean
  // something.
  Replay RunWarm(const Sample& sample);

 private:
  const std::shared_ptr<const std::string>& GraphDef();

  SessionState& session_;
  PlanSet plans_;
  std::set<const Executable*> warmed_;
  std::shared_ptr<const std::string> graph_def_;
  int exported_nodes_ = 0;
};

}  // namespace opdock::internal
