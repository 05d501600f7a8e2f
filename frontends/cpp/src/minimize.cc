#include <fmt/format.h>
#include <opdock/ops.h>
#include <opdock/train/minimize.h>

#include "rules.h"
#include "variable_gradients.h"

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
    if (parameter.role == kSetting || parameter.role == kSlot) names.push_back(parameter.name);
  }
  for (const auto& [name, value] : optimizer.settings) {
    if (std::ranges::count(names, name) > 0) continue;
    throw Error(Code::kInvalidArgument, fmt::format("{} has no setting '{}'; it has {}", rule->name,
                                                    name, fmt::join(names, ", ")));
  }
  return *rule;
}

// Adds one optimizer's slots and updates.
class Updater {
 public:
  Updater(const Scope& scope, const Rule& rule, const Optimizer& optimizer, Variables& variables,
          const Variable& step)
      : scope_(scope),
        rule_(rule),
        optimizer_(optimizer),
        variables_(variables),
        step_number_(ops::AddV2(scope, step, 1)) {}

  Operation Update(const VariableGradient& gradient) {
    const Variable& variable = gradient.variable;
    const DType dtype = variable.dtype();
    const Scope scope = scope_.With(variable.name());
    if (gradient.rows && rule_.sparse == SparseForm::kScatter) {
      return ops::ResourceScatterSub(scope, variable.handle, gradient.rows,
                                     ops::Mul(scope, gradient.values, Setting("lr", dtype)));
    }
    OperationBuilder update = scope.NewOperation(
        fmt::format("Resource{}Apply{}", gradient.rows ? "Sparse" : "", rule_.name));
    update.Input(variable.handle);
    for (const Parameter& parameter : rule_.parameters) {
      switch (parameter.role) {
        case kSlot: update.Input(AddSlot(scope, variable, parameter.name)); break;
        case kSetting: update.Input(Setting(parameter.name, dtype)); break;
        case kPower: update.Input(Power(parameter.name, dtype)); break;
        case kStep: update.Input(step_number_); break;
        case kGradient:
          update.Input(gradient.values);
          if (gradient.rows) update.Input(gradient.rows);
      }
    }
    for (const auto& [name, value] : optimizer_.attrs) update.Attr(name, value);
    return update.Finish();
  }

 private:
  // Variables of one dtype share their scalars.
  using Scalars = std::map<std::pair<std::string_view, DType>, Output>;

  Output Setting(std::string_view name, DType dtype) {
    Output& setting = settings_[{name, dtype}];
    if (setting) return setting;
    const auto given = optimizer_.settings.find(name);
    const auto standard = std::ranges::find_if(rule_.parameters, [&](const Parameter& parameter) {
      return parameter.name == name && parameter.role != kPower;
    });
    setting = scope_.With(name).Value(
        given != optimizer_.settings.end() ? given->second : Input(standard->value), dtype);
    if (setting.dtype() != dtype) setting = ops::Cast(scope_.With(name), setting, dtype);
    return setting;
  }

  // Computed from the step counter, so that it needs no state of its own.
  Output Power(std::string_view name, DType dtype) {
    Output& power = powers_[{name, dtype}];
    if (power) return power;
    const Scope scope = scope_.With(name);
    power = ops::Pow(scope, Setting(name, dtype), ops::Cast(scope, step_number_, dtype));
    return power;
  }

  Output AddSlot(const Scope& scope, const Variable& variable, std::string_view name) {
    const Output start = ops::Fill(scope, variable.shape().dims(), Setting(name, variable.dtype()));
    return variables_.Add(scope, std::string(name), start, {.trainable = false}).handle;
  }

  const Scope& scope_;
  const Rule& rule_;
  const Optimizer& optimizer_;
  Variables& variables_;
  Output step_number_;
  Scalars settings_;
  Scalars powers_;
};

}  // namespace

std::vector<std::string> OptimizerRules() {
  std::vector<std::string> names;
  for (const Rule& rule : Rules()) names.emplace_back(rule.name);
  return names;
}

Training Minimize(const Scope& scope, Output loss, Variables& variables, const Optimizer& optimizer,
                  const Ranks& ranks) {
  const Rule& rule = FindRule(optimizer);
  if (!loss) throw Error(Code::kInvalidArgument, "the loss is an Output that holds nothing");
  const Scope inner = scope.With(rule.name);
  std::vector<VariableGradient> gradients =
      GradientsOf(inner, loss, variables, rule.sparse != SparseForm::kNone);
  if (gradients.empty()) {
    throw Error(Code::kInvalidArgument,
                "no gradient leads from '" + loss.name() + "' to a trainable variable");
  }
  if (ranks.size() > 1) AverageOver(ranks, inner, gradients);

  Variables extended = variables;  // so that a failure leaves no slots behind
  const Variable step = extended.Add(inner, "step", int64_t{0}, {.trainable = false});
  Updater updater(inner, rule, optimizer, extended, step);
  std::vector<Operation> updates;
  updates.reserve(gradients.size());
  for (const VariableGradient& gradient : gradients) updates.push_back(updater.Update(gradient));
  const Operation update = ops::AssignAddVariableOp(inner.After(updates), step.handle, 1);
  variables = extended;  // a copy, into the list that savers follow
  return {update, step};
}

}  // namespace opdock::train
