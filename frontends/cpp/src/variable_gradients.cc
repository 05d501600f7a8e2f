#include "variable_gradients.h"

#include <opdock/ops.h>

namespace opdock::train {
namespace {

using Consumers = std::map<const internal::Node*, std::vector<Operation>>;

// For each operation that the loss needs, those that take its outputs on the way there.
Consumers ConsumersUnder(Output loss) {
  Consumers consumers;
  for (std::vector<Operation> pending = {loss.operation()}; !pending.empty();) {
    const Operation operation = pending.back();
    pending.pop_back();
    for (const Output& input : operation.inputs()) {
      std::vector<Operation>& known = consumers[input.operation().node()];
      if (known.empty()) pending.push_back(input.operation());
      known.push_back(operation);
    }
  }
  return consumers;
}

bool GathersRows(Operation operation) {
  return operation.op() == "ResourceGather" && operation.attrs().at("batch_dims").ints()[0] == 0;
}

Output Join(const Scope& scope, const std::vector<Output>& parts) {
  return parts.size() == 1 ? parts[0] : ops::ConcatV2(scope, parts, 0);
}

// Most rules are not linear in the gradient, so a row must get all its parts in one update.
VariableGradient SumByRow(const Scope& scope, const Variable& variable,
                          std::span<const Output> gathers, std::span<const Output> gradients) {
  std::vector<int64_t> rows_shape = variable.shape().dims();
  rows_shape.at(0) = -1;
  std::vector<Output> rows;
  std::vector<Output> values;
  for (size_t i = 0; i < gathers.size(); ++i) {
    if (!gradients[i]) continue;
    Output indices = gathers[i].operation().inputs()[1];
    if (indices.dtype() != DType::kInt64) indices = ops::Cast(scope, indices, DType::kInt64);
    rows.push_back(ops::Reshape(scope, indices, {-1}));
    values.push_back(ops::Reshape(scope, gradients[i], rows_shape));
  }
  if (rows.empty()) return {variable};
  const auto [distinct, places] = ops::Unique(scope, Join(scope, rows));
  const Output sums =
      ops::UnsortedSegmentSum(scope, Join(scope, values), places, ops::Size(scope, distinct));
  return {variable, sums, distinct};
}

}  // namespace

std::vector<VariableGradient> GradientsOf(const Scope& scope, Output loss,
                                          const Variables& variables, bool by_rows) {
  // A variable's part of `xs` is its handle, or what is gathered from it.
  struct Part {
    Variable variable;
    size_t first;
    size_t count;
  };
  const Consumers consumers = ConsumersUnder(loss);
  std::vector<Part> parts;
  std::vector<Output> xs;
  for (const Variable& variable : variables.all()) {
    const auto readers = consumers.find(variable.handle.operation().node());
    if (!variable.trainable || readers == consumers.end()) continue;
    const size_t first = xs.size();
    if (by_rows && std::ranges::all_of(readers->second, GathersRows)) {
      xs.insert(xs.end(), readers->second.begin(), readers->second.end());
    } else {
      xs.push_back(variable.handle);
    }
    parts.push_back({variable, first, xs.size() - first});
  }
  if (xs.empty()) return {};

  const std::vector<Output> dxs = scope.graph().AddGradients({loss}, xs);
  std::vector<VariableGradient> gradients;
  for (const auto& [variable, first, count] : parts) {
    const VariableGradient gradient = xs[first] == variable.handle
                                          ? VariableGradient{variable, dxs[first]}
                                          : SumByRow(scope.With(variable.name()), variable,
                                                     {&xs[first], count}, {&dxs[first], count});
    if (gradient.values) gradients.push_back(gradient);
  }
  return gradients;
}

}  // namespace opdock::train
