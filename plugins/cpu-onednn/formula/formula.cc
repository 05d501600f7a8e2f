#include "formula/formula.h"

#include <numeric>

#include "narrow/widening.h"

namespace tuned {
namespace {

using enum Operation;
using enum Formula::Rule;

const Formula::Plain* FindPlain(std::string_view op) {
  for (const std::span<const Formula::Plain> family : {ArithmeticOps(), ActivationOps()}) {
    const auto found = std::ranges::find(family, op, &Formula::Plain::op);
    if (found != family.end()) return &*found;
  }
  return nullptr;
}

bool IsBatchNorm(std::string_view op) {
  return op == "FusedBatchNorm" || op == "FusedBatchNormV2" || op == "FusedBatchNormV3";
}

// The exponent of a Pow, if it is the constant 2 or 3; else 0.
int SmallExponent(const od::Node& node) {
  const std::optional<od::Tensor> exponent = node.input(1).constant();
  if (!exponent || exponent->rank() != 0) return 0;
  const float value = ScalarOf(*exponent);
  return value == 2 || value == 3 ? static_cast<int>(value) : 0;
}

}  // namespace

bool Formula::Covers(const od::Node& node) {
  const std::string_view op = node.op();
  if (node.output_count() == 0 || !IsAnyFloat(node.output(0).dtype())) return false;
  if (op == "Cast") return IsAnyFloat(node.Type("SrcT")) && !node.Bool("Truncate");
  if (node.Has("data_format") && node.Str("data_format") != "NHWC") return false;
  if (IsBatchNorm(op))
    return !node.Bool("is_training") &&
           (!node.input(0).shape().has_rank() || node.input(0).shape().rank() == 4);
  if (op == "AddN") return node.input_count() >= 2 && MostValuesOf(node) <= kMostValuesOfNode;
  if (op == "Pow") return SmallExponent(node) != 0;
  return op == "LeakyRelu" || op == "Reciprocal" || op == "FloorDiv" || FindPlain(op) != nullptr;
}

bool Formula::IsSelect(const od::Node& node) {
  return (node.op() == "Select" || node.op() == "SelectV2") && IsAnyFloat(node.Type("T"));
}

bool Formula::IsComparison(const od::Node& node) {
  const std::string_view op = node.op();
  return (op == "Greater" || op == "GreaterEqual" || op == "Less" || op == "LessEqual") &&
         IsAnyFloat(node.Type("T"));
}

bool Formula::IsTest(const od::Node& node) {
  const std::string_view op = node.op();
  const bool is_equality = op == "Equal" || op == "NotEqual";
  if (is_equality && !node.Bool("incompatible_shape_error")) return false;
  return IsComparison(node) ||
         ((is_equality || op == "IsNan" || op == "IsInf") && IsAnyFloat(node.Type("T")));
}

bool Formula::IsLogic(const od::Node& node) {
  return node.op() == "LogicalOr" || node.op() == "LogicalAnd";
}

Formula Formula::Of(const od::Node& node) {
  if (!Covers(node)) od::Decline("it has no loop for these attributes");
  Formula formula;
  std::vector<int> operands(node.input_count());
  for (int i = 0; i < node.input_count(); ++i) operands[i] = formula.AddInput(i);
  formula.AddOutput(formula.AddUnrounded(node, operands));  // storing it rounds it
  return formula;
}

int Formula::Add(const od::Node& node, std::span<const int> operands) {
  // These only pick an operand, or change its sign.
  constexpr std::array<std::string_view, 8> kExact = {"Abs",  "Maximum", "Minimum", "Neg",
                                                      "Relu", "Relu6",   "Select",  "SelectV2"};
  const int result = AddUnrounded(node, operands);
  if (std::ranges::count(kExact, node.op()) > 0) return result;
  return RoundTo(node.output(0).dtype(), result);
}

int Formula::RoundTo(od_dtype dtype, int value) {
  if (dtype == OD_FLOAT16) return Apply(kRoundToHalf, value, value);
  return dtype == OD_BFLOAT16 ? Apply(kRoundToBFloat16, value, value) : value;
}

int Formula::Load(int input) {
  const int variable = Append({.kind = Kind::kVariable, .input = input});
  return Apply(kCopy, variable, variable);
}

int Formula::BroadcastTo(int value, int shape_input) {
  return Apply(kCopy, value, Append({.kind = Kind::kShape, .input = shape_input}), kToShape);
}

// A Cast may give an input or another output as it is, but each place needs a result of its own.
int Formula::OwnResult(int value) {
  const bool is_own = values[value].kind == Kind::kResult && std::ranges::count(Kept(), value) == 0;
  return is_own ? value : Apply(kCopy, value, value);
}

void Formula::AddOutput(int value) { outputs.push_back(OwnResult(value)); }

void Formula::AddSummary(Summary summary) {
  if (values[summary.value].kind != Kind::kResult) summary.value = OwnResult(summary.value);
  summaries.push_back(std::move(summary));
}

std::vector<int> Formula::Kept() const {
  std::vector<int> kept = outputs;
  for (const Store& store : stores) kept.push_back(store.value);
  return kept;
}

int Formula::AddUnrounded(const od::Node& node, std::span<const int> operands) {
  const std::string_view op = node.op();
  const int x = operands[0];
  if (op == "Cast") return x;
  if (const Plain* plain = FindPlain(op))
    return Apply(plain->operation, x, operands.back(), plain->rule);
  if (op == "LeakyRelu") return Apply(kLeakyRelu, x, Literal(node.Float("alpha")));
  if (op == "Reciprocal") return Apply(kDivide, Literal(1), x);
  if (op == "FloorDiv") {
    const int quotient = Apply(kDivide, x, operands[1]);
    return Apply(kFloor, quotient, quotient);
  }
  if (IsComparison(node)) {
    const Operation operation = op.ends_with("Equal") ? kGreaterEqual : kGreater;
    return op.starts_with("Less") ? Apply(operation, operands[1], x)
                                  : Apply(operation, x, operands[1]);
  }
  if (op == "Equal") return Apply(kEqual, x, operands[1]);
  if (op == "NotEqual" || op == "IsNan") return Apply(kNotEqual, x, operands.back());
  if (op == "IsInf") return Apply(kEqual, Apply(kAbs, x, x), Literal(Epilogue::kInfinity));
  if (IsLogic(node)) return Apply(op == "LogicalOr" ? kCombine : kKeep, x, operands[1]);
  if (IsSelect(node)) {
    const Rule rule = op == "Select" ? kSameShape : kBroadcast;
    return Apply(kCombine, Apply(kKeep, x, operands[1], rule), Apply(kDrop, x, operands[2], rule));
  }
  if (op == "AddN") {
    return std::accumulate(operands.begin() + 1, operands.end(), x,
                           [&](int sum, int term) { return Apply(kAdd, sum, term, kSameShape); });
  }
  if (op == "Pow") {
    const int square = Apply(kMultiply, x, x);
    return SmallExponent(node) == 2 ? square : Apply(kMultiply, square, x);
  }
  const int variance = Apply(kAdd, operands[4], Literal(node.Float("epsilon")));
  const int factor = Apply(kMultiply, operands[1], Apply(kRsqrt, variance, variance), kSameShape);
  const int centered = Apply(kSubtract, x, operands[3], kOnePerChannel);
  return Apply(kAdd, Apply(kMultiply, centered, factor, kOnePerChannel), operands[2],
               kOnePerChannel);
}

void Formula::Prune() {
  std::vector<bool> is_needed(values.size());
  for (const int kept : Kept()) is_needed[kept] = true;
  for (const Summary& summary : summaries) is_needed[summary.value] = true;
  for (size_t i = values.size(); i-- > 0;) {
    if (is_needed[i] && values[i].kind == Kind::kResult)
      is_needed[values[i].a] = is_needed[values[i].b] = true;
  }
  std::vector<int> renumbered(values.size());
  std::vector<Value> kept;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!is_needed[i]) continue;
    renumbered[i] = static_cast<int>(kept.size());
    Value& value = kept.emplace_back(values[i]);
    value.a = renumbered[value.a];
    value.b = renumbered[value.b];
  }
  values = std::move(kept);
  for (int& output : outputs) output = renumbered[output];
  for (Summary& summary : summaries) summary.value = renumbered[summary.value];
  for (Store& store : stores) store.value = renumbered[store.value];
}

Formula Formula::After(int value) const {
  Formula rest = *this;
  for (Value& reader : rest.values) {
    if (reader.a == value) reader.a = 0;
    if (reader.b == value) reader.b = 0;
  }
  rest.Prune();
  return rest;
}

int Formula::CountReaders(int value) const {
  return static_cast<int>(std::ranges::count_if(values, [&](const Value& reader) {
    return reader.kind == Kind::kResult && (reader.a == value || reader.b == value);
  }));
}

bool Formula::Reads(int input) const {
  return std::ranges::any_of(values, [&](const Value& value) {
    return value.kind == Kind::kInput && value.input == input;
  });
}

int Formula::Append(const Value& value) {
  values.push_back(value);
  return static_cast<int>(values.size()) - 1;
}

int Formula::Apply(Operation operation, int a, int b, Rule rule) {
  return Append({.kind = Kind::kResult, .operation = operation, .a = a, .b = b, .rule = rule});
}

}  // namespace tuned
