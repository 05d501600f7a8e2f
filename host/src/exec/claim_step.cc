// Running a claim: compiling it for the inputs at hand, or its nodes one by one if it fails.

#include <utility>

#include "exec/frame.h"
#include "exec/session_state.h"

namespace opdock::internal {

void Frame::CallKernel(RunContext& run, const Step& step, StepState& state) {
  Call::Site site = SiteOf(step, state);
  if (state.compiler != nullptr) {
    state.compiled = state.compiler->For(run, slots_, state.compiled);
    if (state.compiled->failure) return RunPlainNodes(run, step, state, *state.compiled->failure);
    site.compiled = state.compiled->result.get();
  }
  if (const auto refusal = call_.Run(run, step, site)) RunPlainNodes(run, step, state, *refusal);
}

void Frame::RunPlainNodes(RunContext& run, const Step& step, StepState& state, const Error& cause) {
  if (state.plain_nodes == nullptr) state.plain_nodes = &owner_.PlainNodes(run.plans, step, cause);
  const Executable::Lease nodes(*state.plain_nodes);
  for (size_t i = 0; i < step.inputs.size(); ++i) nodes->feed(i) = slots_[step.inputs[i]];
  const bool was_in_claim = std::exchange(run.is_in_claim, true);
  nodes->Run(run);
  run.is_in_claim = was_in_claim;
  for (size_t i = 0; i < step.outputs.size(); ++i) slots_[step.first_output + i] = nodes->result(i);
}

}  // namespace opdock::internal
