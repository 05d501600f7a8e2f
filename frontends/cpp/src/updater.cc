#include "updater.h"

#include <fmt/core.h>
#include <opdock/ops.h>

#include "patterns.h"

namespace opdock::train {

using enum Parameter::Role;

Updater::Updater(const Scope& scope, const Rule& rule, const Optimizer& optimizer,
                 Variables& variables, const Variable& step)
    : scope_(scope),
      rule_(rule),
      optimizer_(optimizer),
      variables_(variables),
      step_number_(ops::AddV2(scope, step, 1)) {
  if (optimizer.schedule) rate_fraction_ = RateFraction(scope, *optimizer.schedule, step);
}

Operation Updater::Update(const VariableGradient& gradient) {
  const Variable& variable = gradient.variable;
  const Scope scope = scope_.With(variable.name());
  if (gradient.rows && rule_.sparse == SparseForm::kScatter) {
    const Output change = ops::Mul(scope, gradient.values, Setting("lr", variable.dtype()));
    return ops::ResourceScatterSub(scope, variable.handle, gradient.rows, change);
  }
  const Operation decay = Decays(variable) ? Decay(scope, gradient) : Operation();
  if (gradient.rows && rule_.sparse == SparseForm::kLazyAdam) {
    return ApplyAdamToRows(scope, gradient, decay);
  }
  return ApplyOp(scope, gradient, decay);
}

bool Updater::Decays(const Variable& variable) const {
  const auto decay = std::ranges::find(rule_.parameters, kDecay, &Parameter::role);
  if (decay == rule_.parameters.end()) return false;
  const bool is_on = decay->value != 0 || optimizer_.settings.contains(decay->name);
  return is_on && !MatchesAny(optimizer_.no_decay, variable.name());
}

// Shrinks the variable apart from its gradient, and so apart from the slots.
Operation Updater::Decay(const Scope& scope, const VariableGradient& gradient) {
  const Output handle = gradient.variable.handle;
  const DType dtype = gradient.variable.dtype();
  const Output lost = ops::Mul(scope, Setting("lr", dtype), Setting("weight_decay", dtype));
  const Output kept = ops::Sub(scope, 1, lost);
  if (gradient.rows) return ops::ResourceScatterMul(scope, handle, gradient.rows, kept);
  const Output value = ops::ReadVariableOp(scope.After({gradient.values.operation()}), handle);
  return ops::AssignVariableOp(scope, handle, ops::Mul(scope, value, kept));
}

Operation Updater::ApplyOp(const Scope& scope, const VariableGradient& gradient, Operation decay) {
  const Variable& variable = gradient.variable;
  const std::string_view op = rule_.op.empty() ? rule_.name : rule_.op;
  OperationBuilder update =
      scope.NewOperation(fmt::format("Resource{}Apply{}", gradient.rows ? "Sparse" : "", op));
  update.Input(variable.handle);
  for (const Parameter& parameter : rule_.parameters) {
    switch (parameter.role) {
      case kSlot: update.Input(AddSlot(scope, variable, parameter.name)); break;
      case kSetting: update.Input(Setting(parameter.name, variable.dtype())); break;
      case kPower: update.Input(Power(parameter.name, variable.dtype())); break;
      case kStep: update.Input(step_number_); break;
      case kDecay: break;
      case kGradient:
        update.Input(gradient.values);
        if (gradient.rows) update.Input(gradient.rows);
    }
  }
  if (decay) update.ControlInput(decay);
  for (const auto& [name, value] : optimizer_.attrs) update.Attr(name, value);
  return update.Finish();
}

// No op does this. The rows are distinct, so they can be gathered, changed and put back.
Operation Updater::ApplyAdamToRows(const Scope& scope, const VariableGradient& gradient,
                                   Operation decay) {
  const Variable& variable = gradient.variable;
  const DType dtype = variable.dtype();
  std::vector<Operation> earlier;
  if (decay) earlier.push_back(decay);
  const auto update_average = [&](const char* slot_name, const char* beta, Output sample) {
    const Output slot = AddSlot(scope, variable, slot_name);
    const Output old = ops::ResourceGather(scope, slot, gradient.rows);
    const Output weight = ops::Sub(scope, 1, Setting(beta, dtype));
    const Output average =
        ops::AddV2(scope, old, ops::Mul(scope, ops::Sub(scope, sample, old), weight));
    earlier.push_back(ops::ResourceScatterUpdate(scope, slot, gradient.rows, average));
    return average;
  };
  const Output m = update_average("m", "beta1", gradient.values);
  const Output v = update_average("v", "beta2", ops::Square(scope, gradient.values));
  const Output correction =
      ops::RealDiv(scope, ops::Sqrt(scope, ops::Sub(scope, 1, Power("beta2", dtype))),
                   ops::Sub(scope, 1, Power("beta1", dtype)));
  const Output rate = ops::Mul(scope, Setting("lr", dtype), correction);
  const Output spread = ops::AddV2(scope, ops::Sqrt(scope, v), Setting("epsilon", dtype));
  const Output change = ops::RealDiv(scope, ops::Mul(scope, m, rate), spread);
  return ops::ResourceScatterSub(scope.After(earlier), variable.handle, gradient.rows, change);
}

Output Updater::Setting(std::string_view name, DType dtype) {
  Output& setting = settings_[{name, dtype}];
  if (setting) return setting;
  const auto given = optimizer_.settings.find(name);
  const auto standard = std::ranges::find_if(rule_.parameters, [&](const Parameter& parameter) {
    return parameter.name == name && parameter.role != kPower;
  });
  const Scope scope = scope_.With(name);
  setting = scope.Value(given != optimizer_.settings.end() ? given->second : Input(standard->value),
                        dtype);
  if (setting.dtype() != dtype) setting = ops::Cast(scope, setting, dtype);
  if (name == "lr" && rate_fraction_) {
    setting = ops::Mul(scope, setting, ops::Cast(scope, rate_fraction_, dtype));
  }
  return setting;
}

// Computed from the step counter, so that it needs no state of its own.
Output Updater::Power(std::string_view name, DType dtype) {
  Output& power = powers_[{name, dtype}];
  if (power) return power;
  const Scope scope = scope_.With(name);
  power = ops::Pow(scope, Setting(name, dtype), ops::Cast(scope, step_number_, dtype));
  return power;
}

Output Updater::AddSlot(const Scope& scope, const Variable& variable, std::string_view name) {
  const Output start = ops::Fill(scope, variable.shape().dims(), Setting(name, variable.dtype()));
  return variables_.Add(scope, std::string(name), start, {.trainable = false}).handle;
}

}  // namespace opdock::train
