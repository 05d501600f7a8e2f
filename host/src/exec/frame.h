// The executor. A frame holds all that one run of a plan changes, and serves one run after another.
#pragma once

#include "exec/call.h"

namespace opdock::internal {

class Executable;

// Not thread-safe.
class Frame {
 public:
  // `instances` has one entry for each step, or none, in which case they are made here.
  Frame(const Plan& plan, BufferPool& pool, std::vector<KernelInstance> instances);

  Tensor& feed(size_t index) { return slots_[index]; }
  // Throws if the result is dead.
  const Tensor& result(size_t index) const;

  void Run(RunContext& run);
  // Runs, brings the results to the host, and ends the run's turns on devices.
  std::vector<Tensor> RunToEnd(RunContext& run);
  // Drops what the last run left, whether or not it succeeded.
  void Reset();

 private:
  struct StepState {
    KernelInstance instance;
    size_t first_input = 0;  // in inputs_
    bool is_dead = false;
    bool is_done = false;           // in a plan that reorders
    bool has_handles = false;       // for a step that runs once
    std::shared_ptr<Record> queue;  // on which the kernel waits
    std::vector<Executable*> callees;
    // For an invariant step whose outputs are current: its inputs' stamps, ranks and dims.
    bool is_remembered = false;
    uint64_t version = 0;  // of the variable, at its last read
    std::vector<int64_t> seen;
  };

  void RunInOrder(RunContext& run, size_t begin, size_t end);
  void RunAroundWaits(RunContext& run);
  // Returns false if the step's kernel waits.
  bool TryStep(RunContext& run, const Step& step, StepState& state);
  bool IsDead(const Step& step) const;
  void ReadRefs(RunContext& run, const Step& step);
  void Release(const std::vector<int>& slots);
  // The step's input, moved out of its slot if nothing else needs it.
  Tensor TakeInput(const Step& step, size_t index);

  void RunKernel(RunContext& run, const Step& step, StepState& state);
  void RunWatched(RunContext& run, const Step& step, StepState& state);
  // Points the kernel at copies of the inputs that are not in the memory that it needs.
  void StageInputs(RunContext& run, const Step& step, const StepState& state);
  bool IsCurrent(const Step& step, const StepState& state) const;
  // Whether an invariant step's outputs may stay after the run.
  bool MayKeep(const Step& step) const;
  void Remember(const Step& step, StepState& state, bool may_keep);

  void RunStructure(RunContext& run, const Step& step, StepState& state);
  void RunBranch(RunContext& run, const Step& step, StepState& state);
  void RunWhile(RunContext& run, const Step& step, StepState& state);
  static Executable& Callee(RunContext& run, const Step& step, StepState& state, size_t index);

  const Plan& plan_;
  MemoryCharge charge_;
  BufferCache cache_;
  std::vector<Tensor> slots_;
  std::vector<const od_tensor*> inputs_;
  std::vector<Tensor> staged_;
  std::vector<bool> is_kept_;      // for each slot: whether it holds its tensor after the run
  std::vector<int> unremembered_;  // slots of invariant steps, to empty after this run
  std::vector<StepState> states_;
  Call call_;
  bool has_failed_ = false;
};

}  // namespace opdock::internal
