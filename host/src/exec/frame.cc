// Walking the steps.
//
// One thread runs a plan from its first step to its last, and a loop's end jumps back to its start.
// A step with a dead input is skipped, and its empty slots make its readers dead in turn. Only a
// plan with kernels that wait for other runs is walked differently: see RunAroundWaits.
// After a few runs, the frame has a program, which says which of the steps are still needed.

#include "exec/frame.h"

#include <utility>

#include "base/errors.h"
#include "exec/session_state.h"

namespace opdock::internal {

Frame::Frame(Executable& owner, BufferPool& pool, std::vector<KernelInstance> instances)
    : owner_(owner),
      plan_(owner.plan()),
      charge_(pool.budget(), sizeof(Frame) + plan_.slot_count * sizeof(Tensor) +
                                 plan_.steps.size() * sizeof(StepState)),
      cache_(pool),
      slots_(plan_.slot_count),
      is_kept_(plan_.is_lasting),
      states_(plan_.steps.size()),
      call_(slots_, cache_) {
  assert(instances.empty() || instances.size() == plan_.steps.size());
  for (const auto& [slot, value] : plan_.constants) slots_[slot] = value;
  for (size_t i = 0; i < states_.size(); ++i) {
    const Step& step = plan_.steps[i];
    states_[i].compiler = owner.CompilerOf(step);
    states_[i].first_input = inputs_.size();
    for (const int slot : step.inputs) inputs_.push_back(TensorAccess::Raw(slots_[slot]));
    if (!instances.empty()) {
      states_[i].instance = std::move(instances[i]);
    } else if (step.kind == Kind::kKernel) {
      states_[i].instance =
          KernelInstance(*step.kernel, NodeView(*step.node, &step.name, step.overridden));
    }
  }
}

const Tensor& Frame::result(size_t index) const {
  const Tensor& value = slots_[plan_.fetches[index]];
  Require(static_cast<bool>(value), "'{}' has no value: it is on a branch that was not taken",
          plan_.fetch_names[index]);
  return value;
}

void Frame::Run(RunContext& run) {
  has_failed_ = true;
  if (run.builds != nullptr) {
    for (const Plugin* plugin : plan_.plugins)
      run.builds->insert_or_assign(plugin->name(), plugin->build_id());
  }
  if (plan_.reorders) {
    RunAroundWaits(run);
  } else if (program_ != nullptr) {
    RunProgram(run);
  } else if (plan_.gets_programs && runs_ >= runs_to_wait_) {
    RunAndRecord(run);
  } else {
    RunInOrder(run, 0, states_.size());
  }
  ++runs_;
  has_failed_ = false;
}

std::vector<Tensor> Frame::RunToEnd(RunContext& run) {
  run.turns.plan_id = plan_.id;
  // The copies that a feed gets on devices must not outlive the run.
  for (int i = 0; plan_.has_devices && i < plan_.feed_count; ++i)
    slots_[i] = TensorAccess::Lend(slots_[i]);
  Run(run);
  has_failed_ = true;
  std::vector<Tensor> results;
  results.reserve(plan_.fetches.size());
  for (size_t i = 0; i < plan_.fetches.size(); ++i) results.push_back(result(i));
  if (plan_.has_devices) DownloadAll(results, run.turns);
  run.turns.End();
  has_failed_ = false;
  return results;
}

void Frame::Reset() {
  Release(unremembered_);
  unremembered_.clear();
  if (!has_failed_) {
    for (int feed = 0; feed < plan_.feed_count; ++feed) TensorAccess::Recycle(slots_[feed], cache_);
    return Release(plan_.final_releases);
  }
  staged_.clear();
  for (StepState& state : states_) {
    state.is_remembered = false;  // a device's late fault may have spoilt any output
    if (state.queue != nullptr) Call::LeaveQueue(state.queue);
  }
  for (int slot = 0; slot < plan_.slot_count; ++slot) {
    if (!plan_.is_lasting[slot]) TensorAccess::Recycle(slots_[slot], cache_);
  }
  // The steps that a program leaves out must run again.
  call_.UseArena(nullptr, {});
  program_.reset();
  runs_ = 0;
  has_failed_ = false;
}

void Frame::RunInOrder(RunContext& run, size_t begin, size_t end) {
  const Step* steps = plan_.steps.data();
  for (size_t i = begin; i < end; ++i) {
    const Step& step = steps[i];
    if (step.kind == Kind::kLoopEnd) {
      const auto is_live = [&](int next_iteration) { return !states_[next_iteration].is_dead; };
      if (std::ranges::any_of(step.watched_steps, is_live)) {
        i = step.other_end;
        continue;
      }
    }
    uint64_t epoch = run.session.signal().epoch;
    while (!TryStep(run, step, states_[i])) epoch = run.session.AwaitChange(run, epoch);
  }
}

// A step that waits must not hold up those that would release it. So this sweeps the steps again
// and again, each time running all whose predecessors are done, and sleeps between sweeps.
void Frame::RunAroundWaits(RunContext& run) {
  for (StepState& state : states_) state.is_done = false;
  const auto is_done = [&](int step) { return states_[step].is_done; };
  // A step that releases a waiting one raises the signal, so the wait below then returns at once.
  for (uint64_t epoch = run.session.signal().epoch;; epoch = run.session.AwaitChange(run, epoch)) {
    bool all_done = true;
    for (size_t i = 0; i < states_.size(); ++i) {
      const Step& step = plan_.steps[i];
      const bool is_ready = !states_[i].is_done && std::ranges::all_of(step.predecessors, is_done);
      if (step.kind == Kind::kLoopStart) {
        const size_t start = std::exchange(i, step.other_end);
        if (is_ready) RunInOrder(run, start, i + 1);
        for (size_t member = start; is_ready && member <= i; ++member)
          states_[member].is_done = true;
      } else if (is_ready) {
        states_[i].is_done = TryStep(run, step, states_[i]);
      }
      all_done &= states_[i].is_done;
    }
    if (all_done) return;
  }
}

std::string Frame::LabelOf(const Step& step) {
  return Label(step.name, step.fusion != nullptr ? step.kernel->op : step.node->op_name);
}

bool Frame::TryStep(RunContext& run, const Step& step, StepState& state) {
  if (!Perform(run, step, state)) return false;
  Release(step.releases);
  return true;
}

bool Frame::Perform(RunContext& run, const Step& step, StepState& state) {
  if (state.has_handles) return true;
  if (step.may_be_dead) state.is_dead = IsDead(step);
  if (!state.is_dead) {
    try {
      run.CheckAlive();
      if (!step.ref_reads.empty()) ReadRefs(run, step);
      if (step.kind == Kind::kKernel) {
        RunKernel(run, step, state);
      } else {
        RunStructure(run, step, state);
      }
    } catch (...) {
      // One message for each level of a deep recursion would drown the cause.
      if (step.node == nullptr || (step.kind != Kind::kKernel && run.depth > 2)) throw;
      RethrowIn(LabelOf(step));
    }
    if (state.queue != nullptr) return false;
    run.has_used_state |= step.uses_state;
    // An anonymous variable is a new one each time.
    state.has_handles = step.runs_once && !call_.made_record();
  }
  return true;
}

bool Frame::IsDead(const Step& step) const {
  const auto is_empty = [&](int slot) { return !slots_[slot]; };
  if (step.kind == Kind::kMerge) return std::ranges::all_of(step.watched_slots, is_empty);
  return std::ranges::any_of(step.watched_slots, is_empty) ||
         std::ranges::any_of(step.watched_steps, [&](int other) { return states_[other].is_dead; });
}

void Frame::ReadRefs(RunContext& run, const Step& step) {
  for (const auto& [handle, value] : step.ref_reads) {
    if (!slots_[handle]) continue;  // a dead input of a Merge
    Record* record = RecordIn(slots_[handle]);
    Require(record != nullptr, "a reference is empty");
    std::shared_lock lock(record->mutex);
    if (record->tensors.empty() || !record->tensors[0]) {
      Fail(Code::kFailedPrecondition,
           "{} '{}' is not initialized; run its initializer or restore it first", record->type,
           record->name);
    }
    slots_[value] = record->tensors[0];
    lock.unlock();
    if (!plan_.has_devices && DeviceOf(slots_[value]) != nullptr)
      slots_[value] = CopyTo(slots_[value], nullptr, run.turns, &cache_);
  }
}

void Frame::Release(const std::vector<int>& slots) {
  for (const int slot : slots) TensorAccess::Recycle(slots_[slot], cache_);
}

}  // namespace opdock::internal
