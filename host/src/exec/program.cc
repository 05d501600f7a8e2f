#include "exec/program.h"

#include "base/errors.h"
#include "passes/print.h"

namespace opdock::internal {
namespace {

std::string LineOf(const Program& program, const Step& step) {
  std::vector<std::string> outputs;
  for (int slot = step.first_output; slot < step.first_output + std::ssize(step.outputs); ++slot) {
    outputs.push_back(program.shapes[slot].ToString());
    const int seat = program.seats[slot];
    if (seat != kNone) outputs.back() += fmt::format(" at {}", program.arena->offset(seat));
  }
  return Print(step, Join(outputs));
}

}  // namespace

std::string Program::Describe(const Plan& plan) const {
  std::string text;
  size_t shown = 0;
  const auto show = [&](std::string_view prefix, int step) {
    text += fmt::format("{}{}", prefix, LineOf(*this, plan.steps[step]));
    ++shown;
  };
  for (const Instruction& instruction : instructions) {
    if (instruction.kind != Instruction::kFork) {
      const char* prefix = instruction.kind == Instruction::kGuard ? "check " : "";
      for (int step = instruction.first; step <= instruction.last; ++step) show(prefix, step);
    }
    for (size_t i = 0; i < instruction.branches.size(); ++i) {
      for (const int step : instruction.branches[i].steps)
        show(fmt::format("branch {}: ", i), step);
    }
  }
  return text + fmt::format("{} of the plan's {} steps, in an arena of {} bytes\n", shown,
                            plan.steps.size(), arena->bytes());
}

}  // namespace opdock::internal
