// Lifetimes are observed, since only a kernel knows whether it shares an input, writes over it or
// stores it. A buffer that one step made, and whose last reference a later step dropped, gets a
// seat in the arena. Any other outlives the run, or may, and is allocated as in the plan.

#include "exec/recorder.h"

#include <utility>

namespace opdock::internal {
namespace {

using Instruction = Program::Instruction;

// Roughly.
size_t BytesOf(const Program& program) {
  return program.instructions.size() * sizeof(Instruction) +
         program.seats.size() * (sizeof(Shape) + sizeof(Buffer));
}

}  // namespace

Recorder::Recorder(const Plan& plan, std::span<const Tensor> slots)
    : plan_(plan),
      slots_(slots),
      records_(plan.steps.size()),
      shapes_(slots.size(), Shape::Unknown()),
      buffers_(slots.size()),
      allocation_of_(slots.size(), kNone) {}

void Recorder::NoteStep(int index, const StepRecord& record) {
  const Step& step = plan_.steps[index];
  records_[index] = record;
  for (int slot = step.first_output; slot < step.first_output + std::ssize(step.outputs); ++slot) {
    const Tensor& output = slots_[slot];
    if (!output) continue;
    const Buffer* buffer = buffers_[slot] = TensorAccess::BufferOf(output);
    shapes_[slot] = output.shape();
    const auto shared =
        std::ranges::find(step.inputs, buffer, [&](int input) { return buffers_[input]; });
    if (shared != step.inputs.end()) {
      allocation_of_[slot] = allocation_of_[*shared];
    } else if (step.kind == Kind::kKernel && !step.may_be_dead && !plan_.is_lasting[slot] &&
               buffer->is_unique() && buffer->device() == nullptr && !HasPointees(output.dtype())) {
      allocation_of_[slot] = static_cast<int>(allocations_.size());
      allocations_.push_back({slot, {output.bytes().size(), index, kNone}});
    }
  }
}

void Recorder::NoteRelease(int step, int slot) {
  if (allocation_of_[slot] == kNone || !slots_[slot] || plan_.steps[step].may_be_dead) return;
  if (buffers_[slot]->is_unique()) allocations_[allocation_of_[slot]].lifetime.last = step;
}

// A slot is *settled* if it keeps its tensor for as long as the program's checks pass. A step that
// was current, and reads only such slots, is left out.
//
// The checks of variables come in batches, whose loads overlap. A check moves up no further than to
// the last step that may have changed or seen some state.
std::vector<Instruction> Recorder::ChooseInstructions() const {
  std::vector<bool> is_settled(slots_.size());
  for (const auto& [slot, value] : plan_.constants) is_settled[slot] = true;
  std::vector<Instruction> instructions;
  size_t batch = 0;  // the instruction before which the next checks go; it may be still to come
  Instruction next;
  for (int i = 0; i < std::ssize(plan_.steps); ++i) {
    const Step& step = plan_.steps[i];
    const StepRecord& record = records_[i];
    const bool reads_settled =
        step.releases.empty() &&
        std::ranges::all_of(step.inputs, [&](int slot) { return is_settled[slot]; });
    if (record.outcome != StepRecord::kRan) {
      std::fill_n(is_settled.begin() + step.first_output, step.outputs.size(), true);
    }
    if (record.outcome == StepRecord::kSettled) continue;
    if (record.outcome == StepRecord::kCurrent && reads_settled) {
      Instruction& checker = batch < instructions.size() ? instructions[batch] : next;
      if (step.reads_variable) checker.variables.push_back(record.variable);
      continue;
    }
    next.first = next.last = i;
    if (record.outcome == StepRecord::kCurrent) next.kind = Instruction::kGuard;
    if (step.kind == Kind::kLoopStart) {
      next.kind = Instruction::kLoop;
      i = next.last = step.other_end;
    }
    instructions.push_back(std::exchange(next, {.resume = i + 1}));
    if (!step.is_pure && !step.reads_variable) batch = instructions.size();
  }
  // With no steps, for the variables that are read last.
  next.kind = Instruction::kFork;
  next.first = static_cast<int>(plan_.steps.size());
  next.last = next.first - 1;
  if (!next.variables.empty()) instructions.push_back(std::move(next));
  return instructions;
}

void Recorder::SeatTensors(Program& program, const MemoryBudget& budget) const {
  // Time goes by instructions, so all tensors of a fork live at once.
  const auto time_of = [&](int step) {
    const auto found = std::ranges::lower_bound(program.instructions, step, {}, &Instruction::last);
    return static_cast<int>(found - program.instructions.begin());
  };
  std::vector<Arena::Lifetime> lifetimes;
  std::vector<int> slots;
  for (const auto& [slot, lifetime] : allocations_) {
    if (lifetime.last == kNone) continue;
    lifetimes.push_back({lifetime.bytes, time_of(lifetime.first), time_of(lifetime.last)});
    slots.push_back(slot);
  }
  program.seats.assign(slots_.size(), kNone);
  program.arena.emplace(lifetimes);
  // An arena has gaps. Near the memory limit, those could fail a run that the plan can do.
  if (program.arena->bytes() > (budget.limit() - std::min(budget.used(), budget.limit())) / 2) {
    program.arena.emplace(std::span<const Arena::Lifetime>());
    return;
  }
  for (int seat = 0; seat < std::ssize(slots); ++seat) {
    program.seats[slots[seat]] = seat;
    program.instructions[lifetimes[seat].last].vacated.push_back(seat);
  }
}

std::unique_ptr<Program> Recorder::Finish(const std::shared_ptr<MemoryBudget>& budget) && {
  auto program = std::make_unique<Program>();
  program->instructions = ChooseInstructions();
  if (plan_.forks) FindForks(plan_, records_, program->instructions);
  SeatTensors(*program, *budget);
  program->shapes = std::move(shapes_);
  program->charge.emplace(budget, BytesOf(*program));
  return program;
}

}  // namespace opdock::internal
