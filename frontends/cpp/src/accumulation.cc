#include "accumulation.h"

#include <opdock/ops.h>

namespace opdock::train {

Accumulation::Accumulation(const Scope& scope, Variables& variables, int64_t runs_per_step)
    : scope_(scope.With("accumulation")),
      variables_(variables),
      runs_per_step_(runs_per_step),
      runs_(variables.Add(scope_, "runs", int64_t{0}, {.trainable = false})) {
  const Output is_last =
      ops::Equal(scope_, ops::FloorMod(scope_, runs_, runs_per_step), runs_per_step - 1);
  const auto [no, yes] = ops::Switch(scope_, is_last, is_last);
  skips_ = no;
  steps_ = ops::Identity(scope_, yes);
}

VariableGradient Accumulation::Add(const VariableGradient& gradient) {
  const Variable& variable = gradient.variable;
  const Scope scope = scope_.With(variable.name());
  const size_t first_addition = additions_.size();
  const Output sum = AddState(variable, "sum", variable.shape(), variable.dtype());
  Output is_touched;  // for each row
  if (gradient.rows) {
    is_touched = AddState(variable, "rows", {variable.shape().dims().at(0)}, DType::kInt32);
    additions_.push_back(ops::ResourceScatterAdd(scope, sum, gradient.rows, gradient.values));
    additions_.push_back(ops::ResourceScatterUpdate(scope, is_touched, gradient.rows, 1));
  } else {
    additions_.push_back(ops::AssignAddVariableOp(scope, sum, gradient.values));
  }

  const Scope stepping = scope.After({additions_.begin() + first_addition, additions_.end()})
                             .After({steps_.operation()});
  Output rows;
  Output total;
  if (gradient.rows) {
    const Output places = ops::Where(stepping, ops::ReadVariableOp(stepping, is_touched));
    rows = ops::Reshape(scope, places, {-1});
    total = ops::ResourceGather(scope, sum, rows);
    const Scope later = scope.After({total.operation()});
    resets_.push_back(ops::ResourceScatterUpdate(later, sum, rows, 0));
    resets_.push_back(ops::ResourceScatterUpdate(later, is_touched, rows, 0));
  } else {
    total = ops::ReadVariableOp(stepping, sum);
    resets_.push_back(ops::AssignVariableOp(scope, sum, ops::ZerosLike(scope, total)));
  }
  return {variable, ops::RealDiv(scope, total, runs_per_step_), rows};
}

Operation Accumulation::Finish(Operation step) const {
  const Output stepped = ops::Identity(scope_.After(resets_).After({step}), steps_);
  const Operation either = ops::Merge(scope_, {skips_, stepped}).output.operation();
  return ops::AssignAddVariableOp(scope_.After(additions_).After({either}), runs_.handle, 1);
}

Output Accumulation::AddState(const Variable& of, const std::string& name, const Shape& shape,
                              DType dtype) {
  const Scope scope = scope_.With(of.name());
  return variables_.Add(scope, name, Zeros(scope, shape, dtype), {.trainable = false}).handle;
}

}  // namespace opdock::train
