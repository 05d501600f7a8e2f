// Watches one run of a plan, and makes a program of it.
#pragma once

#include <chrono>

#include "exec/program.h"

namespace opdock::internal {

// What became of a step in the recorded run.
struct StepRecord {
  enum Outcome : uint8_t {
    kRan,
    kSettled,  // it gave handles that last for the session
    kCurrent,  // it is invariant, and its outputs were current
  };
  Outcome outcome = kRan;
  bool kept_to_itself = false;  // its kernel ran, and used no other thread and no other plan
  std::chrono::nanoseconds duration{};
  Program::FrozenVariable variable{};  // that it reads, if it is current
};

class Recorder {
 public:
  Recorder(const Plan& plan, std::span<const Tensor> slots);

  // For each step outside loops, in order: once it has set its outputs, and then before each of its
  // slots is emptied.
  void NoteStep(int index, const StepRecord& record);
  void NoteRelease(int step, int slot);

  std::unique_ptr<Program> Finish(const std::shared_ptr<MemoryBudget>& budget) &&;

 private:
  // A buffer that a step made.
  struct Allocation {
    int slot;
    Arena::Lifetime lifetime;  // its `last` is kNone while the buffer lives
  };

  std::vector<Program::Instruction> ChooseInstructions() const;
  void SeatTensors(Program& program, const MemoryBudget& budget) const;

  const Plan& plan_;
  std::span<const Tensor> slots_;
  std::vector<StepRecord> records_;
  std::vector<Shape> shapes_;
  std::vector<Allocation> allocations_;
  std::vector<const Buffer*> buffers_;  // for each slot
  std::vector<int> allocation_of_;      // likewise; kNone if no step of this run made it
};

// Joins runs of instructions into forks, where their branches are worth a thread each.
void FindForks(const Plan& plan, std::span<const StepRecord> records,
               std::vector<Program::Instruction>& instructions);

}  // namespace opdock::internal
