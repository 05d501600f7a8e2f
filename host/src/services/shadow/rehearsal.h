// Running a sample on two generations, each on its own copy of the state, and comparing them.
#pragma once

#include <set>

#include "exec/plan_set.h"
#include "services/shadow/sampler.h"

namespace opdock::internal {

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
  const std::unique_ptr<PlanSet> active_;
  const std::unique_ptr<PlanSet> candidate_;
  const double tolerance_;
  std::set<const Executable*> warmed_;
};

}  // namespace opdock::internal
