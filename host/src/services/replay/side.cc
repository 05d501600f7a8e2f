#include "services/replay/side.h"

#include "base/errors.h"
#include "exec/session_state.h"

namespace opdock::internal {
namespace {

// A loop that never ends must not hold up the session's close for ever.
constexpr std::chrono::minutes kLongestRun{5};

Record* VariableIn(const Tensor& input) {
  Record* record = RecordIn(input);
  if (record == nullptr || !record->is_scratch || record->value() == nullptr) return nullptr;
  return record;
}

bool Writes(const Step& step) {
  const auto writes = [](const Node* node) { return node->op->Has(OD_OP_WRITES); };
  if (step.fusion == nullptr) return writes(step.node);
  return std::ranges::any_of(step.fusion->parts, writes, &Fusion::Part::node);
}

std::string OutputName(const Step& step, size_t index) {
  if (step.fusion == nullptr) return fmt::format("output {} of '{}'", index, step.name);
  const Port origin = step.fusion->outputs[index];
  return fmt::format("output {} of '{}'", origin.index, step.fusion->parts[origin.item].name);
}

}  // namespace

void Side::Run(SessionState& session, PlanSet& plans, const RunArguments& arguments,
               RecordTable& records) {
  const std::shared_ptr<Executable> executable = plans.FindOrPlan(arguments);
  const std::atomic<bool> never = false;
  RunContext run{.session = session,
                 .plans = plans,
                 .records = records,
                 .closing = never,
                 .deadline = RunContext::Clock::now() + kLongestRun,
                 .probe = this};
  SessionState::Execute(run, *executable, arguments.feeds);
}

KernelTally& Side::TallyOf(const Step& step) {
  const auto [position, is_new] = positions_.try_emplace(&step, tallies_.size());
  if (!is_new) return tallies_[position->second];
  KernelTally& tally = tallies_.emplace_back();
  tally.plugin = step.kernel->plugin->name();
  if (step.fusion == nullptr) {
    tally.parts = {{step.name, step.node->op_name}};
  } else {
    for (const Fusion::Part& part : step.fusion->parts)
      tally.parts.push_back({part.name, part.node->op_name});
  }
  return tally;
}

bool Side::Before(RunContext& run, const Step& step, std::span<Tensor> slots) {
  Require(!step.node->op->Has(OD_OP_WAITS | OD_OP_EXTERNAL),
          "it needs other runs or processes, so its run cannot be compared");
  step_ = &step;
  inputs_.clear();
  written_.clear();
  bool takes_handles = false;
  for (const int slot : step.inputs) {
    takes_handles |= slots[slot].dtype() == DType::kResource;
    Record* variable = VariableIn(slots[slot]);
    inputs_.push_back(
        {variable != nullptr ? *variable->value() : slots[slot], variable != nullptr});
    if (variable == nullptr || !Writes(step)) continue;
    // The copy that the snapshot forces is no part of the kernel's time.
    *variable->value() = Duplicate(
        CopyTo(*variable->value(), step.residence.device, run.turns, nullptr), run.turns, nullptr);
    written_.push_back(variable);
  }
  // All that such a node does is outside the session, as when it saves or prints.
  return !step.node->op->Has(OD_OP_STATEFUL) || !step.outputs.empty() || takes_handles;
}

void Side::After(RunContext& run, const Step& step, std::span<Tensor> slots,
                 std::chrono::nanoseconds duration) {
  KernelTally& tally = TallyOf(step);
  ++tally.calls;
  tally.time += duration;
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    Tensor& output = slots[step.first_output + i];
    if (!output || output.dtype() == DType::kResource || output.dtype() == DType::kVariant)
      continue;
    See(run, OutputName(step, i), output);
  }
  for (Record* variable : written_) {
    if (variable->value() != nullptr)
      See(run, fmt::format("variable '{}'", variable->name), *variable->value());
  }
  step_ = nullptr;
}

}  // namespace opdock::internal
