// Running one kernel step: skipping it if its outputs are current, staging its inputs, timing it.
//
// A buffer's *stamp* changes whenever its contents may have. So an invariant step remembers the
// stamps and shapes of its inputs, and its outputs are current for as long as those stay the same.

#include <unistd.h>

#include <utility>

#include "exec/frame.h"
#include "exec/plan_set.h"

namespace opdock::internal {
namespace {

// An invariant step's outputs are kept if they are small, or little larger than its inputs. That
// covers shapes and converted weights, but not the zeros that initialize a large variable.
constexpr size_t kAlwaysKeptBytes = 256 << 10;
constexpr size_t kMostGrowth = 4;

int64_t StampOf(const Step& step, const Tensor& input) {
  if (step.residence.reads_only_shapes) return 0;
  return static_cast<int64_t>(TensorAccess::BufferOf(input)->Stamp());
}

// 0 if it is no handle, which the kernel will say.
uint64_t VersionOf(const Tensor& handle) {
  const Record* record = RecordIn(handle);
  if (record == nullptr) return 0;
  return record->version.load(std::memory_order_acquire);
}

}  // namespace

void Frame::RunKernel(RunContext& run, const Step& step, StepState& state) {
  // A variable's memory is kept only once it has stayed the same from one run to the next, since
  // its next update must then copy it.
  const uint64_t version = step.reads_variable ? VersionOf(slots_[step.inputs[0]]) : 0;
  const bool is_unchanged = std::exchange(state.version, version) == version;
  if (state.is_remembered) {
    if (is_unchanged && IsCurrent(step, state)) return;
    state.is_remembered = false;
  }
  ++state.calls;
  state.folded.reset();
  FoldedValues::Key key;
  if (step.is_invariant) NoteInputs(step, state);
  if (step.is_frozen) {
    key = FoldedValues::KeyOf(step, state.seen);
    if (auto found = run.plans.folded().Find(key)) return Adopt(step, state, std::move(found));
  }
  if (run.trace != nullptr || run.probe != nullptr) {
    RunWatched(run, step, state);
  } else {
    if (plan_.has_devices) StageInputs(run, step, state);
    CallKernel(run, step, state);
  }
  staged_.clear();
  if (step.is_invariant) Remember(step, state, is_unchanged && MayKeep(step));
  if (step.is_frozen && state.is_remembered) {
    const std::span outputs(slots_.data() + step.first_output, step.outputs.size());
    Adopt(step, state, run.plans.folded().Add(std::move(key), outputs));
  }
}

void Frame::RunWatched(RunContext& run, const Step& step, StepState& state) {
  Probe* const probe = run.is_in_claim ? nullptr : run.probe;
  if (probe != nullptr && !probe->Before(run, step, slots_)) return;
  if (plan_.has_devices) StageInputs(run, step, state);
  // A device's time shows only if its queue is empty before and after.
  const Device* device = step.residence.device;
  if (device != nullptr) device->Synchronize();
  size_t span = 0;  // the kernel may add spans of its own after this one
  if (run.trace != nullptr) {
    span = run.trace->size();
    run.trace->push_back({.name = step.name,
                          .op = step.kernel->op,
                          .plugin = step.kernel->plugin->name(),
                          .thread = gettid()});
  }
  const auto start = RunContext::Clock::now();
  if (run.trace != nullptr) (*run.trace)[span].start = start;
  CallKernel(run, step, state);
  if (device != nullptr) device->Synchronize();
  const auto duration = RunContext::Clock::now() - start;
  if (run.trace != nullptr) (*run.trace)[span].duration = duration;
  if (probe != nullptr) probe->After(run, step, slots_, duration);
}

void Frame::StageInputs(RunContext& run, const Step& step, const StepState& state) {
  const Residence& residence = step.residence;
  run.turns.Take(residence.device);
  staged_.reserve(step.inputs.size());
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const Tensor* input = &slots_[step.inputs[i]];
    Device* wanted = residence.inputs[i] == Memory::kDevice ? residence.device : nullptr;
    if (residence.inputs[i] != Memory::kAny && IsElsewhere(*input, wanted)) {
      input = &staged_.emplace_back(CopyTo(*input, wanted, run.turns, &cache_));
    }
    inputs_[state.first_input + i] = TensorAccess::Raw(*input);
  }
}

bool Frame::IsCurrent(const Step& step, const StepState& state) const {
  const int64_t* seen = state.seen.data();
  for (const int slot : step.inputs) {
    const Tensor& input = slots_[slot];
    if (seen[0] != StampOf(step, input) || seen[1] != input.rank()) return false;
    seen += 2;
    for (const int64_t size : input.dims()) {
      if (*seen++ != size) return false;
    }
  }
  return true;
}

bool Frame::MayKeep(const Step& step) const {
  if (step.reads_variable) return true;
  const std::span outputs(slots_.data() + step.first_output, step.outputs.size());
  size_t input_bytes = 0;
  size_t output_bytes = 0;
  for (const Tensor& output : outputs) output_bytes += output.bytes().size();
  for (const int slot : step.inputs) {
    input_bytes += slots_[slot].bytes().size();
    const bool is_shared = std::ranges::count(outputs, TensorAccess::BufferOf(slots_[slot]),
                                              TensorAccess::BufferOf) > 0;
    if (is_shared && !is_kept_[slot]) return false;
  }
  return output_bytes <= std::max(kAlwaysKeptBytes, kMostGrowth * input_bytes);
}

void Frame::NoteInputs(const Step& step, StepState& state) const {
  std::vector<int64_t>& seen = state.seen;
  seen.clear();
  for (const int slot : step.inputs) {
    const Tensor& input = slots_[slot];
    seen.insert(seen.end(), {StampOf(step, input), input.rank()});
    seen.insert(seen.end(), input.dims().begin(), input.dims().end());
  }
}

void Frame::Remember(const Step& step, StepState& state, bool may_keep) {
  for (int slot = step.first_output; slot < step.first_output + std::ssize(step.outputs); ++slot) {
    is_kept_[slot] = may_keep;
    if (!may_keep) unremembered_.push_back(slot);
  }
  state.is_remembered = may_keep;
}

void Frame::Adopt(const Step& step, StepState& state, FoldedValues::Outputs outputs) {
  std::ranges::copy(*outputs, slots_.begin() + step.first_output);
  state.folded = std::move(outputs);
  Remember(step, state, true);
}

}  // namespace opdock::internal
