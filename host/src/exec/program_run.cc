// Recording and running a frame's program.

#include <utility>

#include "base/errors.h"
#include "exec/frame.h"
#include "exec/session_state.h"

namespace opdock::internal {
namespace {

using Instruction = Program::Instruction;

// A program that is dropped sooner was not worth making, so the next one waits twice as long.
constexpr int64_t kRunsThatRepay = 64;
constexpr int64_t kLongestWait = 1024;

bool IsUnchanged(const Program::FrozenVariable& variable) {
  return variable.record->version.load(std::memory_order_acquire) == variable.version;
}

}  // namespace

void Frame::RunAndRecord(RunContext& run) {
  Recorder recorder(plan_, slots_);
  for (int i = 0; i < std::ssize(plan_.steps); ++i) {
    const Step& step = plan_.steps[i];
    StepState& state = states_[i];
    if (step.kind == Kind::kLoopStart) {
      RunInOrder(run, i, step.other_end + 1);
      i = step.other_end;
      continue;
    }
    const uint64_t calls = state.calls;
    const uint64_t shares = call_.share_count();
    const auto start = RunContext::Clock::now();
    Perform(run, step, state);
    StepRecord record{.kept_to_itself = call_.share_count() == shares &&
                                        state.plain_nodes == nullptr && state.compiler == nullptr,
                      .duration = RunContext::Clock::now() - start};
    if (state.has_handles) record.outcome = StepRecord::kSettled;
    if (state.is_remembered && state.calls == calls) record.outcome = StepRecord::kCurrent;
    if (step.reads_variable) record.variable = {RecordIn(slots_[step.inputs[0]]), state.version};
    recorder.NoteStep(i, record);
    for (const int slot : step.releases) {
      recorder.NoteRelease(i, slot);
      TensorAccess::Recycle(slots_[slot], cache_);
    }
  }
  // The plan will do if there is no memory for a program.
  FreeStatus(Guard([&] { program_ = std::move(recorder).Finish(cache_.budget()); }));
  if (program_ == nullptr) return DropProgram();
  runs_ = 0;
  // The arena takes the place of the large buffers that the plan's runs have left.
  if (program_->arena->bytes() > BufferPool::kWorthReturning) cache_.pool().DropIdle();
}

void Frame::DropProgram() {
  const bool was_repaid = program_ != nullptr && runs_ >= kRunsThatRepay;
  runs_to_wait_ = was_repaid ? kFirstWait : std::min(2 * runs_to_wait_, kLongestWait);
  runs_ = 0;
  call_.UseArena(nullptr, {});
  program_.reset();
}

void Frame::RunProgram(RunContext& run) {
  Arena& arena = *program_->arena;
  const auto go_on_with_plan = [&](size_t step) {
    DropProgram();
    RunInOrder(run, step, states_.size());
  };
  if (od_status* full = Guard([&] { arena.Open(cache_); })) {
    FreeStatus(full);
    return go_on_with_plan(0);
  }
  call_.UseArena(&arena, program_->seats);
  const auto is_vacant = [&](int seat) { return arena.IsVacant(seat); };
  for (const Instruction& instruction : program_->instructions) {
    if (!std::ranges::all_of(instruction.variables, IsUnchanged)) {
      return go_on_with_plan(instruction.resume);
    }
    if (!RunInstruction(run, instruction) || !std::ranges::all_of(instruction.vacated, is_vacant)) {
      return go_on_with_plan(instruction.last + 1);
    }
  }
  arena.Close(cache_);
  if (arena.was_outgrown.load(std::memory_order_relaxed)) DropProgram();
}

bool Frame::RunInstruction(RunContext& run, const Instruction& instruction) {
  if (instruction.kind == Instruction::kFork) {
    RunFork(run, instruction);
    return true;
  }
  const StepState& state = states_[instruction.first];
  const uint64_t calls = state.calls;
  RunInOrder(run, instruction.first, instruction.last + 1);
  return instruction.kind != Instruction::kGuard || state.calls == calls;
}

// A branch stops at a step that fails or declines. The caller then deals with that.
void Frame::RunBranchOfFork(RunContext& run, const Instruction& fork, int branch, Helper& helper) {
  const auto is_shared = [&](int slot) {
    return std::ranges::binary_search(fork.shared_releases, slot);
  };
  BranchState& progress = branches_[branch];
  for (const int index : fork.branches[branch].steps) {
    const Step& step = plan_.steps[index];
    StepState& state = states_[index];
    Call::Site site = SiteOf(step, state);
    // Another branch may still be reading what the plan would have written over.
    for (size_t i = 0; i < std::min<size_t>(step.inputs.size(), 64); ++i) {
      if (is_shared(step.inputs[i])) site.last_reads &= ~(uint64_t{1} << i);
    }
    try {
      run.CheckAlive();
      if (helper.call.Run(run, step, site)) return;
    } catch (...) {
      progress.failure = std::current_exception();
      return;
    }
    for (const int slot : step.releases) {
      if (!is_shared(slot)) TensorAccess::Recycle(slots_[slot], helper.cache);
    }
    ++progress.done;
  }
}

void Frame::ShareOutBranches(RunContext& run, const Instruction& fork) {
  const SessionState& session = run.session;
  while (std::ssize(helpers_) < session.worker_limit())
    helpers_.emplace_back(slots_, cache_.pool());
  for (Helper& helper : helpers_) helper.call.UseArena(&*program_->arena, program_->seats);
  const auto run_branch = [&](int64_t branch, int worker) {
    RunBranchOfFork(run, fork, static_cast<int>(branch), helpers_[worker]);
  };
  const od_chunk_fn chunk = [](void* context, int64_t branch, int64_t /*end*/, int worker) {
    (*static_cast<decltype(run_branch)*>(context))(branch, worker);
  };
  session.pool().ParallelFor(session.threads(), std::ssize(fork.branches), 1, chunk,
                             const_cast<void*>(static_cast<const void*>(&run_branch)));
}

void Frame::RunFork(RunContext& run, const Instruction& fork) {
  branches_.assign(fork.branches.size(), {});
  if (run.trace == nullptr && run.session.threads() > 1) ShareOutBranches(run, fork);
  std::vector<int> left;
  for (size_t i = 0; i < branches_.size(); ++i) {
    const std::span rest = std::span(fork.branches[i].steps).subspan(branches_[i].done);
    try {
      if (branches_[i].failure) std::rethrow_exception(branches_[i].failure);
    } catch (...) {
      RethrowIn(LabelOf(plan_.steps[rest.front()]));
    }
    left.insert(left.end(), rest.begin(), rest.end());
  }
  std::ranges::sort(left);
  for (const int step : left) RunInOrder(run, step, step + 1);
  Release(fork.shared_releases);
}

}  // namespace opdock::internal
