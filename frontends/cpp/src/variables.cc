#include <opdock/ops.h>
#include <opdock/train/variables.h>

#include <cmath>
#include <set>

#include "patterns.h"
#include "variable_list.h"

namespace opdock::train {
namespace {

// Two seeds of zero would ask for different numbers each time.
constexpr int64_t kSecondSeed = 1;

struct Fans {
  double in = 1;
  double out = 1;
};

// The axes before the last two are a filter's window, and count on both sides.
Fans FansOf(const Shape& shape) {
  if (!shape.is_known() || shape.rank() < 2) {
    throw Error(Code::kInvalidArgument,
                "weights need a known shape of rank 2 or more, not " + shape.ToString());
  }
  Fans fans;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axis != shape.rank() - 1) fans.in *= shape.dims()[axis];
    if (axis != shape.rank() - 2) fans.out *= shape.dims()[axis];
  }
  return fans;
}

bool IsReal(DType dtype) {
  using enum DType;
  return dtype == kFloat32 || dtype == kFloat64 || dtype == kFloat16 || dtype == kBFloat16;
}

// Gradients reach a batch norm's statistics, but must not move them.
bool IsStatistic(const std::string& name) {
  return name.find("moving_mean") != std::string::npos ||
         name.find("moving_variance") != std::string::npos;
}

bool IsTrainable(Output handle, const AdoptOptions& options) {
  const std::string& name = handle.operation().name();
  if (!IsReal(handle.is_ref() ? handle.dtype() : handle.held_dtype())) return false;
  if (options.trainable && !MatchesAny(*options.trainable, name)) return false;
  return !MatchesAny(options.frozen, name) && !IsStatistic(name);
}

}  // namespace

Variables::Variables() : list_(std::make_shared<VariableList>()) {}

Variables::Variables(const Variables& other) : Variables() { *this = other; }

Variables::Variables(Variables&& other) noexcept : Variables() { list_.swap(other.list_); }

Variables& Variables::operator=(const Variables& other) {
  if (this == &other) return *this;
  std::vector<Variable> variables = other.list_->Snapshot();
  const std::lock_guard lock(list_->mutex);
  list_->variables = std::move(variables);
  return *this;
}

Variables& Variables::operator=(Variables&& other) noexcept {
  Variables taken(std::move(other));
  list_.swap(taken.list_);
  return *this;
}

Variables::~Variables() = default;

const std::vector<Variable>& Variables::all() const { return list_->variables; }

Variable Variables::Add(const Scope& scope, const std::string& name, const Input& initial,
                        const VariableOptions& options) {
  const Scope inner = scope.With(name);
  const Output start = inner.Value(initial);
  if (!start.shape().is_known()) {
    throw Error(Code::kInvalidArgument, "the initial value of variable '" + name +
                                            "' needs a known shape, but has " +
                                            start.shape().ToString() + "; add a Reshape");
  }
  const Output handle = ops::VarHandleOp(scope.Named(name), start.dtype(), start.shape());
  const Variable variable{.handle = handle,
                          .value = ops::ReadVariableOp(inner, handle),
                          .initializer = ops::AssignVariableOp(inner, handle, start),
                          .trainable = options.trainable};
  const std::lock_guard lock(list_->mutex);
  return list_->variables.emplace_back(variable);
}

std::vector<Variable> Variables::Adopt(const Scope& scope, const std::vector<Operation>& handles,
                                       const AdoptOptions& options) {
  std::vector<std::string> names(handles.size());
  std::ranges::transform(handles, names.begin(), &Operation::name);
  if (options.trainable) RequireMatches(*options.trainable, names);
  RequireMatches(options.frozen, names);
  std::set<std::string> known;
  for (const Variable& variable : all()) known.insert(variable.name());

  const Operation nothing = ops::NoOp(scope.With("adopted"));
  std::vector<Variable> adopted;
  for (const Output handle : handles) {
    const std::string& name = handle.operation().name();
    if (!handle.is_ref() && handle.operation().op() != "VarHandleOp") {
      throw Error(Code::kInvalidArgument, "node '" + name + "' is no variable");
    }
    if (!known.insert(name).second) continue;
    const bool trainable = IsTrainable(handle, options);
    if (handle.is_ref() || handle.held_dtype() == DType::kString ||
        !handle.held_shape().is_known()) {
      if (!trainable) continue;
      throw Error(Code::kUnimplemented,
                  "'" + name +
                      "' is no resource variable of a known shape, and cannot be "
                      "trained; freeze it, or export the model with TensorFlow 2");
    }
    adopted.push_back({handle, ops::ReadVariableOp(scope.With(name), handle), nothing, trainable});
  }
  const std::lock_guard lock(list_->mutex);
  list_->variables.insert(list_->variables.end(), adopted.begin(), adopted.end());
  return adopted;
}

std::vector<Operation> Variables::initializers() const {
  std::vector<Operation> operations(all().size());
  std::ranges::transform(all(), operations.begin(), &Variable::initializer);
  return operations;
}

Output Zeros(const Scope& scope, const Shape& shape, DType dtype) {
  return ops::Fill(scope, shape.dims(), scope.Named("").Value(0, dtype));
}

Output GlorotUniform(const Scope& scope, const Shape& shape, int64_t seed, DType dtype) {
  const Fans fans = FansOf(shape);
  const double limit = std::sqrt(6 / (fans.in + fans.out));
  const Scope inner = scope.With("glorot_uniform");
  const Output unit =
      ops::RandomUniform(inner, shape.dims(), dtype, {.seed = seed, .seed2 = kSecondSeed});
  return ops::Sub(scope, ops::Mul(inner, unit, 2 * limit), limit);
}

Output HeNormal(const Scope& scope, const Shape& shape, int64_t seed, DType dtype) {
  const double deviation = std::sqrt(2 / FansOf(shape).in);
  const Output unit = ops::RandomStandardNormal(scope.With("he_normal"), shape.dims(), dtype,
                                                {.seed = seed, .seed2 = kSecondSeed});
  return ops::Mul(scope, unit, deviation);
}

}  // namespace opdock::train
