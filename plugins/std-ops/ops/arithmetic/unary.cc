// Element-wise functions of one tensor, and the fused ops that compute their gradients.
#include <numbers>

#include "definitions.h"

namespace std_ops {
namespace {

Value Sqrt(Value x) { return Apply("Sqrt", {x}); }

void Chain(Gradient& g, Value slope) { g.Set(0, g.dy() * Conj(slope)); }
void ChainInverse(Gradient& g, Value inverse_slope) { g.Set(0, g.dy() / Conj(inverse_slope)); }

void AbsGradient(Gradient& g) { Chain(g, Apply("Sign", {g.x()})); }
void CosGradient(Gradient& g) { Chain(g, -Apply("Sin", {g.x()})); }
void DigammaGradient(Gradient& g) {
  const Value x = Cast(g.x(), g.Type("T") == OD_FLOAT64 ? OD_FLOAT64 : OD_FLOAT32);
  Chain(g, Cast(Apply("Polygamma", {Scalar(x, 1), x}), g.Type("T")));
}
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
// Only turning a complex number changes its sign.
void SignGradient(Gradient& g) {
  if (!IsComplex(g.Type("T"))) return g.Set(0, ZerosLike(g.x()));
  const Value across = g.dy() - Conj(g.dy()) * Square(g.y());
  g.Set(0, Apply("DivNoNan", {across, g.x() * Conj(g.y()) * 2}));
}
void SinGradient(Gradient& g) { Chain(g, Apply("Cos", {g.x()})); }
void SquareGradient(Gradient& g) { Chain(g, g.x() * 2); }

// For an op F whose gradient is the op FGrad(y, dy). That is dy * conj(h(y)), where h gives the
// slope of F from its output.
void FusedGradient(Gradient& g) {
  g.Set(0, Apply(od::Text(g.op(), "Grad").c_str(), {g.y(), g.dy()}));
}

// For an op FGrad. `kSlope` is the derivative of h.
template <Value (*kSlope)(Value)>
void FusedGradGradient(Gradient& g) {
  if (g.wants(0)) g.Set(0, Conj(g.dy()) * g.x(1) * Conj(kSlope(g.x(0))));
  if (g.wants(1)) g.Set(1, Apply(std::string(g.op()).c_str(), {Conj(g.x(0)), g.dy()}));
}
Value MinusTwice(Value y) { return y * -2; }
Value RsqrtSlope(Value y) { return Square(y) * -1.5; }
Value SqrtSlope(Value y) { return Scalar(y, -0.5) / Square(y); }

}  // namespace

void RegisterArithmeticUnary(od::Plugin& plugin) {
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
  map("Sign", with_sign, "Each element divided by its magnitude, and 0 for 0.", SignGradient);
  map("Sin", continuous, "The sine of each element.", SinGradient);
  map("Sqrt", continuous, "The square root of each element.", FusedGradient);
  map("Square", "real,complex", "Multiplies each element by itself.", SquareGradient);

  map("Acos", continuous, "The inverse cosine of each element.",
      [](Gradient& g) { ChainInverse(g, -Sqrt(1 - Square(g.x()))); });
  map("Acosh", continuous, "The inverse hyperbolic cosine of each element.",
      [](Gradient& g) { ChainInverse(g, Apply("Sinh", {g.y()})); });
  map("Asin", continuous, "The inverse sine of each element.",
      [](Gradient& g) { ChainInverse(g, Sqrt(1 - Square(g.x()))); });
  map("Asinh", continuous, "The inverse hyperbolic sine of each element.",
      [](Gradient& g) { ChainInverse(g, Apply("Cosh", {g.y()})); });
  map("Atan", continuous, "The inverse tangent of each element.",
      [](Gradient& g) { ChainInverse(g, Square(g.x()) + 1); });
  map("Atanh", continuous, "The inverse hyperbolic tangent of each element.",
      [](Gradient& g) { ChainInverse(g, 1 - Square(g.x())); });
  map("Cosh", continuous, "The hyperbolic cosine of each element.",
      [](Gradient& g) { Chain(g, Apply("Sinh", {g.x()})); });
  map("Sinh", continuous, "The hyperbolic sine of each element.",
      [](Gradient& g) { Chain(g, Apply("Cosh", {g.x()})); });
  map("Tan", continuous, "The tangent of each element.",
      [](Gradient& g) { Chain(g, Square(g.y()) + 1); });
  map("Erfinv", "floats", "The inverse of Erf.", [](Gradient& g) {
    Chain(g, Apply("Exp", {Square(g.y())}) * (0.5 / std::numbers::inv_sqrtpi));
  });
  map("Ndtri", "floats", "The quantiles of the standard normal distribution.", [](Gradient& g) {
    Chain(g,
          Apply("Exp", {Square(g.y()) * 0.5}) * (std::numbers::sqrt2 / std::numbers::inv_sqrtpi));
  });
  map("Lgamma", "floats", "The logarithm of the gamma function's magnitude.",
      [](Gradient& g) { Chain(g, Apply("Digamma", {g.x()})); });
  map("Digamma", "floats", "The derivative of Lgamma.", DigammaGradient);

  const auto backprop = [&](const char* forward, void (*gradient)(Gradient&)) {
    const std::string summary = od::Text("The gradient of ", forward, ", from its output y.");
    plugin.Op(od::Text(forward, "Grad(y: T, dy: T) -> (z: T) {T: type in [floats,complex]}"),
              {summary.c_str(), MergedShape, gradient});
  };
  backprop("Inv", FusedGradGradient<MinusTwice>);
  backprop("Reciprocal", FusedGradGradient<MinusTwice>);
  backprop("Rsqrt", FusedGradGradient<RsqrtSlope>);
  backprop("Sqrt", FusedGradGradient<SqrtSlope>);
}

}  // namespace std_ops
