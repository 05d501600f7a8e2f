// Element-wise functions of one tensor, and the fused ops that compute their gradients.
#include <numbers>

#include "expressions.h"
#include "families.h"

namespace std_ops {
namespace {

void Chain(Gradient& g, Value slope) { g.Set(0, g.dy() * Conj(slope)); }
void ChainInverse(Gradient& g, Value inverse_slope) { g.Set(0, g.dy() / Conj(inverse_slope)); }

void AbsGradient(Gradient& g) { Chain(g, Apply("Sign", {g.x()})); }
void ConjGradient(Gradient& g) { g.Set(0, Conj(g.dy())); }
void CosGradient(Gradient& g) { Chain(g, -Apply("Sin", {g.x()})); }
void ErfGradient(Gradient& g) {
  Chain(g, Apply("Exp", {-Square(g.x())}) * (2 * std::numbers::inv_sqrtpi));
}
void ErfcGradient(Gradient& g) {
  Chain(g, Apply("Exp", {-Square(g.x())}) * (-2 * std::numbers::inv_sqrtpi));
}
void ExpGradient(Gradient& g) { Chain(g, g.y()); }
void Expm1Gradient(Gradient& g) { Chain(g, Apply("Exp", {g.x()})); }
void LogGradient(Gradient& g) { ChainInverse(g, g.x()); }
void Log1pGradient(Gradient& g) { ChainInverse(g, g.x() + 1); }
void NegGradient(Gradient& g) { g.Set(0, -g.dy()); }
void SignGradient(Gradient& g) { g.Set(0, ZerosLike(g.x())); }
void SinGradient(Gradient& g) { Chain(g, Apply("Cos", {g.x()})); }
void SquareGradient(Gradient& g) { Chain(g, g.x() * 2); }

// The ops FGrad(y, dy) are dy * conj(h(y)), where h gives the slope of F from its output. But
// TanhGrad and SigmoidGrad are dy * h(y), and leave the conjugate to their caller.
bool LeavesConjugate(std::string_view op) {
  return op.starts_with("Tanh") || op.starts_with("Sigmoid");
}

// For an op F whose gradient is the op FGrad.
void FusedGradient(Gradient& g) {
  const Value y = LeavesConjugate(g.op()) ? Conj(g.y()) : g.y();
  g.Set(0, Apply(od::Text(g.op(), "Grad").c_str(), {y, g.dy()}));
}

// For an op FGrad. `kSlope` is the derivative of h.
template <Value (*kSlope)(Value)>
void SecondGradient(Gradient& g) {
  if (g.wants(0)) {
    const Value product = LeavesConjugate(g.op()) ? g.dy() * Conj(g.x(1)) : Conj(g.dy()) * g.x(1);
    g.Set(0, product * Conj(kSlope(g.x(0))));
  }
  if (g.wants(1)) g.Set(1, Apply(std::string(g.op()).c_str(), {Conj(g.x(0)), g.dy()}));
}
Value MinusTwice(Value y) { return y * -2; }
Value RsqrtSlope(Value y) { return Square(y) * -1.5; }
Value SigmoidSlope(Value y) { return 1 - y * 2; }
Value SqrtSlope(Value y) { return Scalar(y, -0.5) / Square(y); }

void CastShape(Inference& node) {
  const od_dtype target = node.Type("DstT");
  std::optional<Ints> values;
  if (target == OD_INT32 || target == OD_INT64) values = PartialValues(node.input(0));
  if (values && target == OD_INT32) {
    for (int64_t& value : *values) value = std::in_range<int32_t>(value) ? value : kUnknownValue;
  }
  SetWithValues(node, 0, node.shape(0), values);
}

void CastGradient(Gradient& g) {
  const auto is_continuous = [](od_dtype dtype) {
    return (od::Where("T", od::kFloats + od::kComplex).dtypes & OD_DTYPE_BIT(dtype)) != 0;
  };
  const od_dtype source = g.Type("SrcT");
  if (is_continuous(source) && is_continuous(g.Type("DstT"))) g.Set(0, Cast(g.dy(), source));
}

}  // namespace

void DefineUnaryOps(od::Plugin& plugin) {
  const auto map = [&](const char* name, const char* types, const char* summary,
                       void (*gradient)(Gradient&)) {
    plugin.Op(od::Text(name, "(x: T) -> (y: T) {T: type in [", types, "]}"),
              {summary, SameShape, gradient});
  };
  const char* const continuous = "floats,complex";
  const char* const with_sign = "floats,signed,complex";
  map("Abs", "floats,signed", "The magnitude of each element.", AbsGradient);
  map("Ceil", "floats", "Rounds each element up to a whole number.", NoGradient);
  map("Cos", continuous, "The cosine of each element.", CosGradient);
  map("Erf", "floats", "The error function of each element.", ErfGradient);
  map("Erfc", "floats", "1 - erf(x), accurate for large x.", ErfcGradient);
  map("Exp", continuous, "Raises e to each element.", ExpGradient);
  map("Expm1", continuous, "exp(x) - 1, accurate near 0.", Expm1Gradient);
  map("Floor", "floats", "Rounds each element down to a whole number.", NoGradient);
  map("Inv", with_sign, "The older name of Reciprocal.", FusedGradient);
  map("Log", continuous, "The natural logarithm of each element.", LogGradient);
  map("Log1p", continuous, "log(1 + x), accurate near 0.", Log1pGradient);
  map("Neg", with_sign, "Flips the sign of each element.", NegGradient);
  map("Reciprocal", with_sign, "1 / x for each element.", FusedGradient);
  map("Rint", "floats", "The same as Round, for floats only.", NoGradient);
  map("Round", with_sign, "Rounds each element to a whole number, and ties to even.", NoGradient);
  map("Rsqrt", continuous, "1 / sqrt(x) for each element.", FusedGradient);
  map("Sigmoid", continuous, "1 / (1 + exp(-x)) for each element.", FusedGradient);
  map("Sign", with_sign, "Each element divided by its magnitude, and 0 for 0.", SignGradient);
  map("Sin", continuous, "The sine of each element.", SinGradient);
  map("Sqrt", continuous, "The square root of each element.", FusedGradient);
  map("Square", "real,complex", "Multiplies each element by itself.", SquareGradient);
  map("Tanh", continuous, "The hyperbolic tangent of each element.", FusedGradient);

  const auto backprop = [&](const char* forward, void (*gradient)(Gradient&)) {
    const char* source = LeavesConjugate(forward) ? "the conjugate of its output" : "its output y";
    const std::string summary = od::Text("The gradient of ", forward, ", from ", source, ".");
    plugin.Op(od::Text(forward, "Grad(y: T, dy: T) -> (z: T) {T: type in [floats,complex]}"),
              {summary.c_str(), MergedShape, gradient});
  };
  backprop("Inv", SecondGradient<MinusTwice>);
  backprop("Reciprocal", SecondGradient<MinusTwice>);
  backprop("Rsqrt", SecondGradient<RsqrtSlope>);
  backprop("Sigmoid", SecondGradient<SigmoidSlope>);
  backprop("Sqrt", SecondGradient<SqrtSlope>);
  backprop("Tanh", SecondGradient<MinusTwice>);

  const auto test = [&](const char* name, const char* summary) {
    plugin.Op(od::Text(name, "(x: T) -> (y: bool) {T: type in [floats]}"),
              {summary, SameShape, NoGradient});
  };
  test("IsFinite", "Whether each element is neither infinite nor NaN.");
  test("IsInf", "Whether each element is an infinity.");
  test("IsNan", "Whether each element is NaN.");

  plugin.Op(
      "Bucketize(input: T) -> (output: int32) "
      "{T: type in [int32,int64,float,double]; boundaries: list(float)}",
      {"Counts the sorted boundaries at or below each element.", SameShape, NoGradient});
  plugin.Op("Cast(x: SrcT) -> (y: DstT) {SrcT: type; DstT: type; Truncate: bool = false}",
            {"Converts each element to another dtype.", CastShape, CastGradient});
  plugin.Op("Conj(input: T) -> (output: T) {T: type in [complex,variant] = complex64}",
            {"Flips the sign of each imaginary part.", SameShape, ConjGradient});
  plugin.Op("LogicalNot(x: bool) -> (y: bool)",
            {"Turns true into false and false into true.", SameShape, NoGradient});
}

}  // namespace std_ops
