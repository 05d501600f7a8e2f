#include <fmt/format.h>
#include <opdock/ops.h>
#include <opdock/train/minimize.h>

#include "accumulation.h"
#include "patterns.h"
#include "updater.h"

namespace opdock::train {
namespace {

using enum Parameter::Role;

const Rule& FindRule(const Optimizer& optimizer) {
  const auto rule = std::ranges::find(Rules(), optimizer.rule, &Rule::name);
  if (rule == Rules().end()) {
    throw Error(Code::kNotFound, fmt::format("there is no optimizer '{}'; choose from {}",
                                             optimizer.rule, fmt::join(OptimizerRules(), ", ")));
  }
  std::vector<std::string_view> names;
  for (const Parameter& parameter : rule->parameters) {
    const bool can_be_set =
        parameter.role == kSetting || parameter.role == kSlot || parameter.role == kDecay;
    if (can_be_set) names.push_back(parameter.name);
  }
  for (const auto& [name, value] : optimizer.settings) {
    if (std::ranges::count(names, name) > 0) continue;
    throw Error(Code::kInvalidArgument, fmt::format("{} has no setting '{}'; it has {}", rule->name,
                                                    name, fmt::join(names, ", ")));
  }
  return *rule;
}

void Validate(const Optimizer& optimizer, const Rule& rule, const Variables& variables) {
  if (!(optimizer.clip_norm >= 0) || optimizer.accumulate < 1) {
    throw Error(Code::kInvalidArgument,
                fmt::format("clip_norm must be 0 or more and accumulate 1 or more, not {} and {}",
                            optimizer.clip_norm, optimizer.accumulate));
  }
  if (rule.sparse == SparseForm::kLazyAdam && !optimizer.attrs.empty()) {
    throw Error(Code::kInvalidArgument, "LazyAdam takes no attributes; use Adam for those");
  }
  std::vector<std::string> names(variables.all().size());
  std::ranges::transform(variables.all(), names.begin(), &Variable::name);
  RequireMatches(optimizer.no_decay, names);
}

}  // namespace

std::vector<std::string> OptimizerRules() {
  std::vector<std::string> names;
  for (const Rule& rule : Rules()) names.emplace_back(rule.name);
  return names;
}

Training Minimize(const Scope& scope, Output loss, Variables& variables, const Optimizer& optimizer,
                  const Ranks& ranks) {
  const Rule& rule = FindRule(optimizer);
  Validate(optimizer, rule, variables);
  if (!loss) throw Error(Code::kInvalidArgument, "the loss is an Output that holds nothing");
  const Scope inner = scope.With(rule.name);
  std::vector<VariableGradient> gradients = GradientsOf(inner, loss, variables, rule.sparse);
  if (gradients.empty()) {
    throw Error(Code::kInvalidArgument,
                "no gradient leads from '" + loss.name() + "' to a trainable variable");
  }
  if (ranks.size() > 1) AverageOver(ranks, inner, gradients);

  Variables extended = variables;  // so that a failure leaves no slots behind
  const Variable step = extended.Add(inner, "step", int64_t{0}, {.trainable = false});
  std::optional<Accumulation> accumulation;
  if (optimizer.accumulate > 1) {
    accumulation.emplace(inner, extended, optimizer.accumulate);
    for (VariableGradient& gradient : gradients) gradient = accumulation->Add(gradient);
  }
  if (optimizer.clip_norm > 0) ClipByGlobalNorm(inner, optimizer.clip_norm, gradients);
  Updater updater(inner, rule, optimizer, extended, step);
  std::vector<Operation> updates;
  updates.reserve(gradients.size());
  for (const VariableGradient& gradient : gradients) updates.push_back(updater.Update(gradient));
  Operation update = ops::AssignAddVariableOp(inner.After(updates), step.handle, 1);
  if (accumulation) update = accumulation->Finish(update);
  variables = extended;  // a copy, into the list that savers follow
  return {update, step};
}

}  // namespace opdock::train
