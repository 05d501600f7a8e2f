// Finds the independent branches of a program that are worth running side by side.
//
// Only pure steps that kept to their own thread take part: a large kernel already fills the pool. A
// fork grows along the plan's order. A step that reads nothing of the fork starts a branch, and one
// that reads a single branch extends it. One that reads two is where they join, and ends the fork.

#include <numeric>
#include <unordered_map>

#include "exec/recorder.h"

namespace opdock::internal {
namespace {

using Instruction = Program::Instruction;
using namespace std::chrono_literals;

// What a fork must save to repay waking the threads, and moving its tensors between cores.
constexpr std::chrono::nanoseconds kLeastSaving = 20us;
// All tensors of a fork live at once, and each search starts from scratch.
constexpr size_t kMostSteps = 256;

bool MayFork(const Step& step, const StepRecord& record) {
  const auto has_pointees = [](DType dtype) { return HasPointees(dtype); };
  const bool may_open_files = std::ranges::any_of(step.node->inputs, has_pointees,
                                                  [](Edge input) { return input.info().dtype; });
  return step.is_pure && record.kept_to_itself && !step.may_be_dead && !step.is_invariant &&
         !step.uses_state && !may_open_files && std::ranges::none_of(step.outputs, has_pointees);
}

class ForkFinder {
 public:
  ForkFinder(const Plan& plan, std::span<const StepRecord> records)
      : plan_(plan), records_(records) {}

  // Looks at the instructions from the first on. Returns how many it is done with, and sets `fork`
  // if those make one.
  size_t Grow(std::span<const Instruction> instructions, std::optional<Instruction>& fork) {
    size_t count = 0;
    for (const Instruction& instruction :
         instructions.first(std::min(instructions.size(), kMostSteps))) {
      const int index = instruction.first;
      if (instruction.kind != Instruction::kStep || plan_.steps[index].kind != Kind::kKernel ||
          !MayFork(plan_.steps[index], records_[index]) ||
          (count > 0 && !instruction.variables.empty())) {
        break;
      }
      const std::set<int> read = BranchesReadBy(plan_.steps[index]);
      if (read.size() > 1) break;
      // A second reader of a lone branch: a fork may start right after the step that both read.
      if (branches_.size() == 1 && read.size() == 1 && LastSourceOf(index) + 1 < count) {
        return LastSourceOf(index) + 1;
      }
      Extend(read.empty() ? static_cast<int>(branches_.size()) : *read.begin(), index, count++);
    }
    if (Saving() >= kLeastSaving) fork = MakeFork(instructions.first(count));
    return std::max<size_t>(count, 1);
  }

 private:
  struct Source {
    int branch;
    size_t position;  // among the instructions
  };

  std::set<int> BranchesReadBy(const Step& step) const {
    std::set<int> read;
    for (const int slot : step.inputs) {
      if (const auto found = sources_.find(slot); found != sources_.end())
        read.insert(found->second.branch);
    }
    return read;
  }

  size_t LastSourceOf(int step) const {
    size_t last = 0;
    for (const int slot : plan_.steps[step].inputs) {
      if (const auto found = sources_.find(slot); found != sources_.end())
        last = std::max(last, found->second.position);
    }
    return last;
  }

  void Extend(int branch, int index, size_t position) {
    if (branch == std::ssize(branches_)) {
      branches_.emplace_back();
      durations_.emplace_back();
    }
    branches_[branch].steps.push_back(index);
    durations_[branch] += records_[index].duration;
    const Step& step = plan_.steps[index];
    for (int i = 0; i < std::ssize(step.outputs); ++i)
      sources_[step.first_output + i] = {branch, position};
  }

  std::chrono::nanoseconds Saving() const {
    if (durations_.empty()) return {};
    return std::reduce(durations_.begin(), durations_.end()) - std::ranges::max(durations_);
  }

  Instruction MakeFork(std::span<const Instruction> members) {
    Instruction fork = members.front();
    fork.kind = Instruction::kFork;
    fork.last = members.back().last;
    fork.branches = std::move(branches_);
    for (const Instruction& member : members) {
      std::ranges::copy_if(plan_.steps[member.first].releases,
                           std::back_inserter(fork.shared_releases),
                           [&](int slot) { return !sources_.contains(slot); });
    }
    std::ranges::sort(fork.shared_releases);
    return fork;
  }

  const Plan& plan_;
  std::span<const StepRecord> records_;
  std::vector<Program::Branch> branches_;
  std::vector<std::chrono::nanoseconds> durations_;  // for each branch
  std::unordered_map<int, Source> sources_;          // by slot
};

}  // namespace

void FindForks(const Plan& plan, std::span<const StepRecord> records,
               std::vector<Instruction>& instructions) {
  std::vector<Instruction> joined;
  for (std::span rest(instructions); !rest.empty();) {
    std::optional<Instruction> fork;
    const size_t count = ForkFinder(plan, records).Grow(rest, fork);
    if (fork) {
      joined.push_back(std::move(*fork));
    } else {
      std::ranges::move(rest.first(count), std::back_inserter(joined));
    }
    rest = rest.subspan(count);
  }
  instructions = std::move(joined);
}

}  // namespace opdock::internal
