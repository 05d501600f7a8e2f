// The executor. A frame holds all that one run of a plan changes, and serves one run after another.
#pragma once

#include "exec/call.h"
#include "exec/claim_compiler.h"
#include "exec/folded_values.h"
#include "exec/recorder.h"

namespace opdock::internal {

class Executable;

// Not thread-safe.
class Frame {
 public:
  // `instances` has one entry for each step, or none, in which case they are made here.
  Frame(Executable& owner, BufferPool& pool, std::vector<KernelInstance> instances);

  Tensor& feed(size_t index) { return slots_[index]; }
  // Throws if the result is dead.
  const Tensor& result(size_t index) const;

  void Run(RunContext& run);
  // Runs, brings the results to the host, and ends the run's turns on devices.
  std::vector<Tensor> RunToEnd(RunContext& run);
  // Drops what the last run left, whether or not it succeeded.
  void Reset();

  const Program* program() const { return program_.get(); }  // null while it has none

 private:
  // By the third run, every invariant step has settled.
  static constexpr int64_t kFirstWait = 2;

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
    FoldedValues::Outputs folded;  // those outputs, if the session shares them
    uint64_t calls = 0;            // how often it was not skipped
    // For a claim.
    ClaimCompiler* compiler = nullptr;
    std::shared_ptr<const ClaimCompiler::Compiled> compiled;
    Executable* plain_nodes = nullptr;  // once it has failed
  };

  // What a thread needs to run the branches of a fork.
  struct Helper {
    Helper(std::span<Tensor> slots, BufferPool& pool) : cache(pool), call(slots, cache) {}
    BufferCache cache;
    Call call;
  };
  struct BranchState {
    size_t done = 0;  // steps
    std::exception_ptr failure;
  };

  static std::string LabelOf(const Step& step);

  void RunInOrder(RunContext& run, size_t begin, size_t end);
  void RunAroundWaits(RunContext& run);
  // Returns false if the step's kernel waits.
  bool TryStep(RunContext& run, const Step& step, StepState& state);
  // The same, but it leaves the step's slots as they are.
  bool Perform(RunContext& run, const Step& step, StepState& state);
  bool IsDead(const Step& step) const;
  void ReadRefs(RunContext& run, const Step& step);
  void Release(const std::vector<int>& slots);
  // The step's input, moved out of its slot if nothing else needs it.
  Tensor TakeInput(const Step& step, size_t index);

  // In kernel_step.cc.
  void RunKernel(RunContext& run, const Step& step, StepState& state);
  void RunWatched(RunContext& run, const Step& step, StepState& state);
  // Points the kernel at copies of the inputs that are not in the memory that it needs.
  void StageInputs(RunContext& run, const Step& step, const StepState& state);
  bool IsCurrent(const Step& step, const StepState& state) const;
  // Whether an invariant step's outputs may stay after the run.
  bool MayKeep(const Step& step) const;
  void NoteInputs(const Step& step, StepState& state) const;
  void Remember(const Step& step, StepState& state, bool may_keep);
  void Adopt(const Step& step, StepState& state, FoldedValues::Outputs outputs);

  // In claim_step.cc.
  Call::Site SiteOf(const Step& step, StepState& state) {
    return {state.instance.get(), inputs_.data() + state.first_input, &state.queue,
            step.last_reads};
  }
  void CallKernel(RunContext& run, const Step& step, StepState& state);
  void RunPlainNodes(RunContext& run, const Step& step, StepState& state, const Error& cause);

  // In program_run.cc.
  void RunAndRecord(RunContext& run);
  void RunProgram(RunContext& run);
  // Returns false if the rest of the program does not hold any more.
  bool RunInstruction(RunContext& run, const Program::Instruction& instruction);
  void RunFork(RunContext& run, const Program::Instruction& fork);
  void ShareOutBranches(RunContext& run, const Program::Instruction& fork);
  void RunBranchOfFork(RunContext& run, const Program::Instruction& fork, int branch,
                       Helper& helper);
  void DropProgram();

  // In control_flow.cc.
  void RunStructure(RunContext& run, const Step& step, StepState& state);
  void RunBranch(RunContext& run, const Step& step, StepState& state);
  void RunWhile(RunContext& run, const Step& step, StepState& state);
  static Executable& Callee(RunContext& run, const Step& step, StepState& state, size_t index);

  Executable& owner_;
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

  std::unique_ptr<Program> program_;
  int64_t runs_ = 0;  // since the last program was made or dropped
  int64_t runs_to_wait_ = kFirstWait;
  std::deque<Helper> helpers_;  // by worker
  std::vector<BranchState> branches_;
};

}  // namespace opdock::internal
