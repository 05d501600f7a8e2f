// Activation functions, and the ops that compute their gradients.
#include "definitions.h"

namespace std_ops {
namespace {

// For an activation F whose gradient is the op FGrad(dy, features).
void GradientFromInput(Gradient& g) {
  g.Set(0, Apply(od::Text(g.op(), "Grad").c_str(), {g.dy(), g.x()}, g.Copy({"alpha"})));
}

// For one whose output tells the slope, so that its input need not be kept.
void GradientFromOutput(Gradient& g) {
  g.Set(0, Apply(od::Text(g.op(), "Grad").c_str(), {g.dy(), g.y()}));
}

// FGrad(gradients, features) is linear in its first input. `kByFeatures` gives the other gradient.
template <Value (*kByFeatures)(const Gradient&)>
void SecondGradient(Gradient& g) {
  if (g.wants(0)) g.Set(0, Apply(std::string(g.op()).c_str(), {g.dy(), g.x(1)}, g.Copy({"alpha"})));
  if (g.wants(1)) g.Set(1, kByFeatures(g));
}
Value Flat(const Gradient& g) { return ZerosLike(g.x(1)); }
Value ExponentialBelowZero(const Gradient& g) {
  return Mask(Apply("Less", {g.x(1), Scalar(g.x(1), 0)}), g.dy() * g.x(0));
}
Value SoftplusCurve(const Gradient& g) {
  return Apply("SigmoidGrad", {Apply("Sigmoid", {g.x(1)}), g.dy() * g.x(0)});
}
Value SoftsignCurve(const Gradient& g) {
  return g.dy() * g.y() * Apply("Sign", {g.x(1)}) * -2 / (Apply("Abs", {g.x(1)}) + 1);
}

// SigmoidGrad and TanhGrad are dy * h(y), where h gives the slope from the output. They leave the
// conjugate of y to their caller.
void GradientFromConjugate(Gradient& g) {
  g.Set(0, Apply(od::Text(g.op(), "Grad").c_str(), {Conj(g.y()), g.dy()}));
}

// The gradient of those two ops. `kSlope` is the derivative of h.
template <Value (*kSlope)(Value)>
void ProductGradient(Gradient& g) {
  if (g.wants(0)) g.Set(0, g.dy() * Conj(g.x(1)) * Conj(kSlope(g.x(0))));
  if (g.wants(1)) g.Set(1, Apply(std::string(g.op()).c_str(), {Conj(g.x(0)), g.dy()}));
}
Value SigmoidSlope(Value y) { return 1 - y * 2; }
Value TanhSlope(Value y) { return y * -2; }

}  // namespace

void RegisterActivations(od::Plugin& plugin) {
  plugin.Op("Elu(features: T) -> (activations: T) {T: type in [floats]}",
            {"x where it is positive, and exp(x) - 1 elsewhere.", SameShape, GradientFromOutput});
  plugin.Op(
      "EluGrad(gradients: T, outputs: T) -> (backprops: T) {T: type in [floats]}",
      {"The gradient of Elu, from its output.", MergedShape, SecondGradient<ExponentialBelowZero>});
  plugin.Op(
      "LeakyRelu(features: T) -> (activations: T) "
      "{alpha: float = 0.2; T: type in [floats] = float}",
      {"x where it is positive, and alpha * x elsewhere.", SameShape, GradientFromInput});
  plugin.Op(
      "LeakyReluGrad(gradients: T, features: T) -> (backprops: T) "
      "{alpha: float = 0.2; T: type in [floats] = float}",
      {"The gradient of LeakyRelu.", MergedShape, SecondGradient<Flat>});
  plugin.Op("Relu(features: T) -> (activations: T) {T: type in [real,qint8]}",
            {"Replaces negative elements with 0.", SameShape, GradientFromOutput});
  plugin.Op(
      "ReluGrad(gradients: T, features: T) -> (backprops: T) {T: type in [real]}",
      {"The gradient of Relu, from its input or its output.", MergedShape, SecondGradient<Flat>});
  plugin.Op("Relu6(features: T) -> (activations: T) {T: type in [real]}",
            {"Clamps each element to [0, 6].", SameShape, GradientFromOutput});
  plugin.Op(
      "Relu6Grad(gradients: T, features: T) -> (backprops: T) {T: type in [real]}",
      {"The gradient of Relu6, from its input or its output.", MergedShape, SecondGradient<Flat>});
  plugin.Op("Selu(features: T) -> (activations: T) {T: type in [floats]}",
            {"Elu, scaled so that it keeps a mean of 0 and a variance of 1.", SameShape,
             GradientFromOutput});
  plugin.Op("SeluGrad(gradients: T, outputs: T) -> (backprops: T) {T: type in [floats]}",
            {"The gradient of Selu, from its output.", MergedShape,
             SecondGradient<ExponentialBelowZero>});
  plugin.Op("Sigmoid(x: T) -> (y: T) {T: type in [floats,complex]}",
            {"1 / (1 + exp(-x)) for each element.", SameShape, GradientFromConjugate});
  plugin.Op("SigmoidGrad(y: T, dy: T) -> (z: T) {T: type in [floats,complex]}",
            {"The gradient of Sigmoid, from the conjugate of its output.", MergedShape,
             ProductGradient<SigmoidSlope>});
  plugin.Op("Softplus(features: T) -> (activations: T) {T: type in [floats]}",
            {"log(1 + exp(x)) for each element.", SameShape, GradientFromInput});
  plugin.Op("SoftplusGrad(gradients: T, features: T) -> (backprops: T) {T: type in [floats]}",
            {"The gradient of Softplus.", MergedShape, SecondGradient<SoftplusCurve>});
  plugin.Op("Softsign(features: T) -> (activations: T) {T: type in [floats]}",
            {"x / (1 + abs(x)) for each element.", SameShape, GradientFromInput});
  plugin.Op("SoftsignGrad(gradients: T, features: T) -> (backprops: T) {T: type in [floats]}",
            {"The gradient of Softsign.", MergedShape, SecondGradient<SoftsignCurve>});
  plugin.Op("Tanh(x: T) -> (y: T) {T: type in [floats,complex]}",
            {"The hyperbolic tangent of each element.", SameShape, GradientFromConjugate});
  plugin.Op("TanhGrad(y: T, dy: T) -> (z: T) {T: type in [floats,complex]}",
            {"The gradient of Tanh, from the conjugate of its output.", MergedShape,
             ProductGradient<TanhSlope>});
}

}  // namespace std_ops
