// A plan as one frame has seen it run: what is left to do in a warm run, and where its tensors lie.
//
// A program calls the plan's own kernels on the plan's own slots, so it gives the same bits, and
// the plan can take over after any step. It does so when something is not as it was recorded. That
// is why a program need trust no shape function, and serves graphs whose shapes depend on data.
#pragma once

#include "memory/arena.h"
#include "memory/record.h"
#include "passes/plan.h"

namespace opdock::internal {

struct Program {
  // A variable whose read is left out, together with all that derives from it.
  struct FrozenVariable {
    const Record* record;  // a handle in a lasting slot keeps it alive
    uint64_t version;
  };

  // Steps that run in order on one thread, beside other branches.
  struct Branch {
    std::vector<int> steps;
  };

  struct Instruction {
    enum Kind : uint8_t {
      kStep,
      kGuard,  // an invariant step, such as Shape, that must turn out to be current
      kLoop,   // from Enter to Exit nodes, which runs as in the plan
      kFork,
    };
    Kind kind = kStep;
    int first = 0;  // of the plan's steps. Those left out between two instructions do nothing.
    int last = 0;
    std::vector<FrozenVariable> variables;  // to check first
    int resume = 0;                         // the plan's step to go on with if one has changed
    std::vector<Branch> branches;           // of a fork
    std::vector<int> shared_releases;       // slots that a fork empties once all branches are done
    std::vector<int> vacated;               // seats that must be vacant afterwards
  };

  // A line for each step, and then the arena's size.
  std::string Describe(const Plan& plan) const;

  std::vector<Instruction> instructions;
  std::vector<int> seats;     // for each slot: where in the arena a new tensor goes, or kNone
  std::vector<Shape> shapes;  // for each slot, as recorded
  std::optional<Arena> arena;
  std::optional<MemoryCharge> charge;
};

}  // namespace opdock::internal
