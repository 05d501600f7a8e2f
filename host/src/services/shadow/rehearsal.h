// Running a sample on two generations, each on its own copy of the state, and comparing them.
#pragma once

#include <set>

#include "exec/plan_set.h"

namespace opdock::internal {

// A run, and the state in which it began.
struct Sample {
  Sample(const RecordTable& live, const RunArguments& run);

  RunArguments arguments() const { return {feeds, fetches, targets}; }

  RecordTable records{/*is_scratch=*/true};
  std::vector<Feed> feeds;
  std::vector<Output> fetches;
  std::vector<Operation> targets;
};

// Not thread-safe.
class Rehearsal {
 public:
  Rehearsal(SessionState& session, std::shared_ptr<const Generation> active,
            std::shared_ptr<const Generation> candidate, double tolerance);

  // Throws if the active side fails. A failure of the candidate is a divergence.
  Comparison Compare(Sample& sample);

 private:
  Comparison CompareOnce(Sample& sample);
  void Run(PlanSet& plans, Sample& sample, RecordTable& records, Probe& probe);

  SessionState& session_;
  PlanSet active_;
  PlanSet candidate_;
  const double tolerance_;
  std::set<const Executable*> warmed_;
};

}  // namespace opdock::internal
