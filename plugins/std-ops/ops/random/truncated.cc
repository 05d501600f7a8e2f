// Normal numbers between any two bounds.
#include <numbers>

#include "definitions.h"

namespace std_ops {
namespace {

void ParameterizedShape(Inference& node) {
  for (int i = 1; i < node.input_count(); ++i) {
    od::Require(node.shape(i).rank() <= 1,
                "a parameter must be a scalar or a vector, but has shape ", Show(node.shape(i)));
  }
  ShapeFromInput<0>(node);
}

// A sample moves with the parameters so that it keeps its quantile: Figurnov and others, "Implicit
// reparameterization gradients" (2018). In standard units, it follows each bound by the share of
// the mass on its other side, times the ratio of their densities.
void TruncatedSampleGradient(Gradient& g) {
  const auto wide = [](Value x) { return Cast(x, OD_FLOAT64); };
  const auto standard = [&](Value x) { return (wide(x) - wide(g.x(2))) / wide(g.x(3)); };
  const Value z = standard(g.y());
  const Value low = standard(g.x(4));
  const Value high = standard(g.x(5));

  // Masses are measured from the nearer tail, where they are not rounded to 1.
  const Value is_left = Apply("Less", {low + high, Scalar(z, 0)});
  const Value outward = Select(is_left, Scalar(z, -1), Scalar(z, 1)) * (std::numbers::sqrt2 / 2);
  const auto tail = [&](Value x) { return Apply("Erfc", {x * outward}); };
  const Value quantile = (tail(z) - tail(low)) / (tail(high) - tail(low));
  const auto density_ratio = [&](Value x) { return Apply("Exp", {(Square(z) - Square(x)) * 0.5}); };
  const Value by_low = density_ratio(low) * (1 - quantile);
  const Value by_high = density_ratio(high) * quantile;
  const Value by_deviation =
      z - Apply("MulNoNan", {low, by_low}) - Apply("MulNoNan", {high, by_high});

  for (int input = 2; const Value slope : {1 - by_low - by_high, by_deviation, by_low, by_high}) {
    const Value gradient = g.dy() * Cast(slope, g.y().dtype());
    if (g.wants(input)) g.Set(input, Unbroadcast(gradient, g.x(input), g.y()));
    ++input;
  }
}

}  // namespace

void RegisterRandomTruncated(od::Plugin& plugin) {
  plugin.Op(
      "ParameterizedTruncatedNormal(shape: T, means: dtype, stdevs: dtype, minvals: dtype, "
      "maxvals: dtype) -> (output: dtype) {seed: int = 0; seed2: int = 0; "
      "dtype: type in [floats]; T: type in [int32,int64]}",
      {"Normal numbers between bounds, with parameters for each slice along the first axis.",
       ParameterizedShape, NoGradient, OD_OP_STATEFUL});
  plugin.Op(
      "StatelessParameterizedTruncatedNormal(shape: S, seed: Tseed, means: dtype, stddevs: dtype, "
      "minvals: dtype, maxvals: dtype) -> (output: dtype) {S: type in [int32,int64]; "
      "Tseed: type in [int32,int64] = int64; dtype: type in [half,float,double]}",
      {"Normal numbers between bounds as a function of a seed, with parameters along the last "
       "axes.",
       ShapeFromInput<0>, TruncatedSampleGradient});
}

}  // namespace std_ops
