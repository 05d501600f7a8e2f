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

bool GathersRows(Operation node) {
  if (node.op() == "Gather") return true;
  if (node.op() != "ResourceGather" && node.op() != "GatherV2") return false;
  if (node.attrs().at("batch_dims").ints()[0] != 0) return false;
  if (node.op() == "ResourceGather") return true;
  const Operation axis = node.input(2).operation();
  const auto is_zero = [](std::byte part) { return part == std::byte{0}; };
  return axis.op() == "Const" &&
         std::ranges::all_of(axis.attrs().at("value").tensors()[0].bytes(), is_zero);
}

// The gathers through which the loss reads a variable. Empty if it reads it in another way too.
// Keras 3 reads the whole variable and gathers from that, which counts only with `follows_reads`.
std::vector<Output> GathersFrom(const Variable& variable, const Consumers& consumers,
                                bool follows_reads) {
  std::vector<Output> gathers;
  for (std::vector<Operation> pending = {variable.handle.operation()}; !pending.empty();) {
    const auto readers = consumers.find(pending.back().node());
    pending.pop_back();
    if (readers == consumers.end()) return {};  // it is the loss itself
    for (const Operation& reader : readers->second) {
      const std::string& op = reader.op();
      if (GathersRows(reader)) {
        gathers.emplace_back(reader);
      } else if (follows_reads && (op == "ReadVariableOp" || op == "Identity")) {
        pending.push_back(reader);
      } else if (!follows_reads || op != "Shape") {
        return {};
      }
    }
  }
  return gathers;
}

Output Join(const Scope& scope, const std::vector<Output>& parts) {
  return parts.size() == 1 ? parts[0] : ops::ConcatV2(scope, parts, 0);
}

// Most rules are not linear in the gradient, so a row must get all its parts in one update.
VariableGradient SumByRow(const Scope& scope, const Variable& variable, Output rows,
                          Output values) {
  const auto [distinct, places] = ops::Unique(scope, rows);
  return {variable, ops::UnsortedSegmentSum(scope, values, places, ops::Size(scope, distinct)),
          distinct};
}

VariableGradient OfGathers(const Scope& scope, const Variable& variable,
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
  return SumByRow(scope, variable, Join(scope, rows), Join(scope, values));
}

}  // namespace

std::vector<VariableGradient> GradientsOf(const Scope& scope, Output loss,
                                          const Variables& variables, SparseForm form) {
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
    if (!variable.trainable || !consumers.contains(variable.handle.operation().node())) continue;
    const size_t first = xs.size();
    std::vector<Output> gathers;
    if (form != SparseForm::kNone) {
      gathers = GathersFrom(variable, consumers, /*follows_reads=*/form == SparseForm::kLazyAdam);
    }
    if (gathers.empty()) xs.push_back(variable.handle);
    xs.insert(xs.end(), gathers.begin(), gathers.end());
    parts.push_back({variable, first, xs.size() - first});
  }
  if (xs.empty()) return {};

  const std::vector<Output> dxs = scope.graph().AddGradients({loss}, xs);
  std::vector<VariableGradient> gradients;
  for (const auto& [variable, first, count] : parts) {
    const VariableGradient gradient = xs[first] == variable.handle
                                          ? VariableGradient{variable, dxs[first]}
                                          : OfGathers(scope.With(variable.name()), variable,
                                                      {&xs[first], count}, {&dxs[first], count});
    if (gradient.values) gradients.push_back(gradient);
  }
  return gradients;
}

void AverageOver(const Ranks& ranks, const Scope& scope, std::span<VariableGradient> gradients) {
  // Each collective waits for the one before, so that all ranks meet in one order.
  std::vector<Operation> previous;
  const auto gather = [&](const Scope& inner, Output rows) {
    previous = {ranks.Gather(inner.After(previous), rows).operation()};
    return Output(previous[0]);
  };
  std::vector<Output> dense;
  for (VariableGradient& gradient : gradients) {
    const Scope inner = scope.With(gradient.variable.name());
    if (gradient.rows) {
      const Output rows = gather(inner, gradient.rows);
      const Output values = gather(inner, ops::RealDiv(inner, gradient.values, ranks.size()));
      gradient = SumByRow(inner, gradient.variable, rows, values);
    } else if (gradient.values.shape().is_known()) {
      dense.push_back(gradient.values);
    } else {  // buckets go by static sizes
      dense.push_back(ops::Reshape(inner, gradient.values, gradient.variable.shape().dims()));
    }
  }
  const std::vector<Output> means = ranks.Mean(scope.After(previous), dense);
  auto mean = means.begin();
  for (VariableGradient& gradient : gradients) {
    if (!gradient.rows) gradient.values = *mean++;
  }
}

void ClipByGlobalNorm(const Scope& scope, double limit, std::span<VariableGradient> gradients) {
  const Scope inner = scope.With("clip");
  const auto as = [&](DType dtype, Output x) {
    return x.dtype() == dtype ? x : ops::Cast(inner, x, dtype);
  };
  std::vector<Output> halves;  // of each gradient's sum of squares
  for (const VariableGradient& gradient : gradients) {
    // Squares overflow 16 bits.
    const bool is_narrow = SizeOf(gradient.values.dtype()) < sizeof(float);
    const Output values = is_narrow ? as(DType::kFloat32, gradient.values) : gradient.values;
    halves.push_back(as(DType::kFloat64, ops::L2Loss(inner, values)));
  }
  const Output norm = ops::Sqrt(inner, ops::Mul(inner, ops::AddN(inner, halves), 2));
  const Output factor = ops::RealDiv(inner, limit, ops::Maximum(inner, norm, limit));
  for (VariableGradient& gradient : gradients) {
    gradient.values = ops::Mul(inner, gradient.values, as(gradient.values.dtype(), factor));
  }
}

}  // namespace opdock::train
