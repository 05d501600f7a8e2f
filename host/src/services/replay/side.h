// One side of a comparison: a run on a copy of the state, with a look at each kernel's results.
#pragma once

#include "exec/plan_set.h"
#include "services/replay/case.h"
#include "services/replay/tally.h"

namespace opdock::internal {

class Side : public Probe {
 public:
  // Runs on `records`, which must be scratch. Nodes that only act outside the session, as by saving
  // or printing, are skipped.
  void Run(SessionState& session, PlanSet& plans, const RunArguments& arguments,
           RecordTable& records);

  bool Before(RunContext& run, const Step& step, std::span<Tensor> slots) override;
  void After(RunContext& run, const Step& step, std::span<Tensor> slots,
             std::chrono::nanoseconds duration) override;

  const std::vector<KernelTally>& tallies() const { return tallies_; }  // in the order run

 protected:
  ~Side() = default;
  // For each output of a kernel, and each variable that it wrote. It may replace the result.
  virtual void See(RunContext& run, const std::string& name, Tensor& result) = 0;
  KernelTally& TallyOf(const Step& step);

  const Step* step_ = nullptr;  // while its kernel runs
  std::vector<CaseInput> inputs_;

 private:
  std::vector<Record*> written_;
  std::vector<KernelTally> tallies_;
  std::unordered_map<const Step*, size_t> positions_;
};

}  // namespace opdock::internal
