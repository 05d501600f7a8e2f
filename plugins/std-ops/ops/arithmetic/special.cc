// Special functions, element by element.
#include <numbers>

#include "definitions.h"

namespace std_ops {
namespace {

// For a function of real numbers.
void SetSlope(Gradient& g, Value slope) { g.Set(0, g.dy() * slope); }
Value OfInput(const Gradient& g, const char* op) { return Apply(op, {g.x()}); }
Value InputIs(const Gradient& g, double value) {
  return Apply("Equal", {g.x(), Scalar(g.x(), value)});
}

// For a function of the first order, which is x / 2 near 0.
Value OverInput(const Gradient& g) {
  return Select(InputIs(g, 0), Scalar(g.x(), 0.5), Apply("DivNoNan", {g.y(), g.x()}));
}

Value FresnelAngle(const Gradient& g) { return Square(g.x()) * (std::numbers::pi / 2); }

void SpenceGradient(Gradient& g) {
  const Value slope = Apply("DivNoNan", {OfInput(g, "Log"), 1 - g.x()});
  SetSlope(g, Select(InputIs(g, 1), Scalar(g.x(), -1), slope));
}

void SetBroadcastSlope(Gradient& g, int input, Value slope) {
  g.Set(input, Unbroadcast(g.dy() * slope, g.x(input), g.y()));
}

void IncompleteGammaGradient(Gradient& g) {
  const Value a = g.x(0);
  const Value x = g.x(1);
  const double sign = g.op() == "Igamma" ? 1 : -1;
  if (g.wants(0)) {
    const od_dtype wide = a.dtype() == OD_FLOAT64 ? OD_FLOAT64 : OD_FLOAT32;
    const Value slope = Apply("IgammaGradA", {Cast(a, wide), Cast(x, wide)});
    SetBroadcastSlope(g, 0, Cast(slope, a.dtype()) * sign);
  }
  if (!g.wants(1)) return;
  const Value log_density = Apply("Xlogy", {a - 1, x}) - x - Apply("Lgamma", {a});
  SetBroadcastSlope(g, 1, Apply("Exp", {log_density}) * sign);
}

// Like TensorFlow's, the next three pass a gradient to their last input only.
void ZetaGradient(Gradient& g) {
  SetBroadcastSlope(g, 1, -g.x(0) * Apply("Zeta", {g.x(0) + 1, g.x(1)}));
}

void PolygammaGradient(Gradient& g) {
  SetBroadcastSlope(g, 1, Apply("Polygamma", {g.x(0) + 1, g.x(1)}));
}

void IncompleteBetaGradient(Gradient& g) {
  const Value a = g.x(0);
  const Value b = g.x(1);
  const Value x = g.x(2);
  const Value log_beta = Apply("Lgamma", {a}) + Apply("Lgamma", {b}) - Apply("Lgamma", {a + b});
  const Value log_density = Apply("Xlogy", {a - 1, x}) + Apply("Xlog1py", {b - 1, -x}) - log_beta;
  SetBroadcastSlope(g, 2, Apply("Exp", {log_density}));
}

// The inputs are scalars, or have one shape.
void IncompleteBetaShape(Inference& node) {
  Shape result;
  int scalars = 0;
  for (int i = 0; i < node.input_count(); ++i) {
    if (node.shape(i).rank() == 0) ++scalars;
    if (node.shape(i).rank() > 0) result = Merge(result, node.shape(i), "the inputs");
  }
  node.Set(0, scalars == node.input_count() ? Shape::Scalar() : result);
}

void DefineBesselFunctions(od::Plugin& plugin) {
  const auto bessel = [&](const char* name, const char* summary, void (*gradient)(Gradient&)) {
    plugin.Op(od::Text("Bessel", name, "(x: T) -> (y: T) {T: type in [floats]}"),
              {summary, SameShape, gradient});
  };
  bessel("J0", "The Bessel function of the first kind and order 0.",
         [](Gradient& g) { SetSlope(g, -OfInput(g, "BesselJ1")); });
  bessel("J1", "The Bessel function of the first kind and order 1.",
         [](Gradient& g) { SetSlope(g, OfInput(g, "BesselJ0") - OverInput(g)); });
  bessel("Y0", "The Bessel function of the second kind and order 0.",
         [](Gradient& g) { SetSlope(g, -OfInput(g, "BesselY1")); });
  bessel("Y1", "The Bessel function of the second kind and order 1.",
         [](Gradient& g) { SetSlope(g, OfInput(g, "BesselY0") - g.y() / g.x()); });
  bessel("I0", "The modified Bessel function of the first kind and order 0.",
         [](Gradient& g) { SetSlope(g, OfInput(g, "BesselI1")); });
  bessel("I1", "The modified Bessel function of the first kind and order 1.",
         [](Gradient& g) { SetSlope(g, OfInput(g, "BesselI0") - OverInput(g)); });
  bessel("K0", "The modified Bessel function of the second kind and order 0.",
         [](Gradient& g) { SetSlope(g, -OfInput(g, "BesselK1")); });
  bessel("K1", "The modified Bessel function of the second kind and order 1.",
         [](Gradient& g) { SetSlope(g, -OfInput(g, "BesselK0") - g.y() / g.x()); });
  bessel("I0e", "BesselI0 times exp(-abs(x)).",
         [](Gradient& g) { SetSlope(g, OfInput(g, "BesselI1e") - OfInput(g, "Sign") * g.y()); });
  bessel("I1e", "BesselI1 times exp(-abs(x)).", [](Gradient& g) {
    SetSlope(g, OfInput(g, "BesselI0e") - OfInput(g, "Sign") * g.y() - OverInput(g));
  });
  bessel("K0e", "BesselK0 times exp(x).",
         [](Gradient& g) { SetSlope(g, g.y() - OfInput(g, "BesselK1e")); });
  bessel("K1e", "BesselK1 times exp(x).",
         [](Gradient& g) { SetSlope(g, g.y() - g.y() / g.x() - OfInput(g, "BesselK0e")); });
}

}  // namespace

void RegisterArithmeticSpecial(od::Plugin& plugin) {
  DefineBesselFunctions(plugin);
  const auto integral = [&](const char* name, const char* summary, void (*gradient)(Gradient&)) {
    plugin.Op(od::Text(name, "(x: T) -> (y: T) {T: type in [floats]}"),
              {summary, SameShape, gradient});
  };
  integral("Dawsn", "Dawson's integral: exp(-x^2) times that of exp(t^2) from 0 to x.",
           [](Gradient& g) { SetSlope(g, 1 - g.x() * g.y() * 2); });
  integral("Expint", "The exponential integral Ei, or NaN for a negative number.",
           [](Gradient& g) { SetSlope(g, OfInput(g, "Exp") / g.x()); });
  integral("FresnelCos", "The integral of cos(pi t^2 / 2) from 0 to x.",
           [](Gradient& g) { SetSlope(g, Apply("Cos", {FresnelAngle(g)})); });
  integral("FresnelSin", "The integral of sin(pi t^2 / 2) from 0 to x.",
           [](Gradient& g) { SetSlope(g, Apply("Sin", {FresnelAngle(g)})); });
  integral("Spence", "The integral of log(t) / (1 - t) from 1 to x.", SpenceGradient);

  plugin.Op("Igamma(a: T, x: T) -> (z: T) {T: type in [floats]}",
            {"The regularized lower incomplete gamma function.", BroadcastShape,
             IncompleteGammaGradient});
  plugin.Op("Igammac(a: T, x: T) -> (z: T) {T: type in [floats]}",
            {"1 - Igamma, accurate for large x.", BroadcastShape, IncompleteGammaGradient});
  const std::string types = " {T: type in [float,double]}";
  plugin.Op("IgammaGradA(a: T, x: T) -> (z: T)" + types,
            {"The derivative of Igamma by a.", BroadcastShape});
  plugin.Op("RandomGammaGrad(alpha: T, sample: T) -> (output: T)" + types,
            {"How a gamma sample moves with alpha, at a fixed quantile.", BroadcastShape});
  plugin.Op("Zeta(x: T, q: T) -> (z: T)" + types,
            {"Hurwitz's zeta function: the sum of (q + n)^-x.", BroadcastShape, ZetaGradient});
  plugin.Op("Polygamma(a: T, x: T) -> (z: T)" + types,
            {"Derivative number a of Digamma.", BroadcastShape, PolygammaGradient});
  plugin.Op(
      "Betainc(a: T, b: T, x: T) -> (z: T)" + types,
      {"The regularized incomplete beta function.", IncompleteBetaShape, IncompleteBetaGradient});
}

}  // namespace std_ops
