// What follows a layer's product: biases, activation functions, softmax and losses.
#include "expressions.h"
#include "families.h"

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

int ChannelAxis(const Inference& node, const Shape& value) {
  return node.Has("data_format") && node.Str("data_format") == "NCHW" ? 1 : value.rank() - 1;
}

void BiasAddShape(Inference& node) {
  const Shape value = WithRankAtLeast(node.shape(0), 2, "value");
  const int64_t biases = Length(node.shape(1), "bias");
  if (!value.has_rank()) return;
  const int axis = ChannelAxis(node, value);
  node.Set(0,
           Replace(value, axis,
                   MergeSizes(value.dim(axis), biases, "the numbers of channels and of biases")));
}

void BiasAddGradient(Gradient& g) {
  g.Set(0, g.dy());
  if (g.wants(1)) g.Set(1, Apply("BiasAddGrad", {g.dy()}, g.Copy({"data_format"})));
}

void BiasAddGradShape(Inference& node) {
  const Shape value = WithRankAtLeast(node.shape(0), 2, "out_backprop");
  node.Set(0, {value.dim(ChannelAxis(node, value))});
}

void BiasAddGradGradient(Gradient& g) {
  g.Set(0, Apply("BiasAdd", {ZerosLike(g.x()), g.dy()}, g.Copy({"data_format"})));
}

void SoftmaxShape(Inference& node) { node.Set(0, WithRankAtLeast(node.shape(0), 1, "logits")); }

Value ThroughSoftmax(Value gradient, Value softmax) {
  return (gradient - Sum(gradient * softmax, {-1}, true)) * softmax;
}

void SoftmaxGradient(Gradient& g) { g.Set(0, ThroughSoftmax(g.dy(), g.y())); }

void LogSoftmaxGradient(Gradient& g) {
  g.Set(0, g.dy() - Sum(g.dy(), {-1}, true) * Apply("Exp", {g.y()}));
}

void CrossEntropyShape(Inference& node) {
  const Shape shape =
      WithRank(Broadcast(node.shape(0), node.shape(1)), 2, "the broadcast of features and labels");
  node.Set(0, {shape.dim(0)});
  node.Set(1, shape);
}

void SparseCrossEntropyShape(Inference& node) {
  const Shape features = WithRank(node.shape(0), 2, "features");
  const int64_t batch = MergeSizes(features.dim(0), Length(node.shape(1), "labels"),
                                   "the batch sizes of features and labels");
  node.Set(0, {batch});
  node.Set(1, {batch, features.dim(1)});
}

// Output 1 is softmax - labels, the gradient of the loss when each row of labels sums to 1. Only a
// second derivative sends a gradient to it, and needs `logits`.
Value LogitsGradient(const Gradient& g, Value logits) {
  const Value of_loss = ExpandDims(g.dy(0), -1) * g.y(1);
  return g.has_dy(1) ? of_loss + ThroughSoftmax(g.dy(1), Apply("Softmax", {logits})) : of_loss;
}

void CrossEntropyGradient(Gradient& g) {
  const Value logits =
      g.has_dy(1) || g.wants(1) ? Apply("BroadcastTo", {g.x(0), ShapeOf(g.y(1))}) : g.x(0);
  if (g.wants(0)) g.Set(0, Unbroadcast(LogitsGradient(g, logits), g.x(0), g.x(1)));
  if (!g.wants(1)) return;
  const Value of_loss = ExpandDims(g.dy(0), -1) * Apply("LogSoftmax", {logits});
  g.Set(1, -Unbroadcast(g.has_dy(1) ? of_loss + g.dy(1) : of_loss, g.x(1), g.x(0)));
}

void SparseCrossEntropyGradient(Gradient& g) {
  if (g.wants(0)) g.Set(0, LogitsGradient(g, g.x(0)));
}

void L2LossGradient(Gradient& g) { g.Set(0, g.x() * g.dy()); }

}  // namespace

void DefineActivations(od::Plugin& plugin) {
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
  plugin.Op("Softplus(features: T) -> (activations: T) {T: type in [floats]}",
            {"log(1 + exp(x)) for each element.", SameShape, GradientFromInput});
  plugin.Op("SoftplusGrad(gradients: T, features: T) -> (backprops: T) {T: type in [floats]}",
            {"The gradient of Softplus.", MergedShape, SecondGradient<SoftplusCurve>});
  plugin.Op("Softsign(features: T) -> (activations: T) {T: type in [floats]}",
            {"x / (1 + abs(x)) for each element.", SameShape, GradientFromInput});
  plugin.Op("SoftsignGrad(gradients: T, features: T) -> (backprops: T) {T: type in [floats]}",
            {"The gradient of Softsign.", MergedShape, SecondGradient<SoftsignCurve>});

  plugin.Op(
      "BiasAdd(value: T, bias: T) -> (output: T) "
      "{T: type in [numeric]; data_format: string in ['NHWC','NCHW'] = 'NHWC'}",
      {"Adds one number to each channel.", BiasAddShape, BiasAddGradient});
  plugin.Op("BiasAddV1(value: T, bias: T) -> (output: T) {T: type in [numeric]}",
            {"The older form of BiasAdd, with the channels last.", BiasAddShape, BiasAddGradient});
  plugin.Op(
      "BiasAddGrad(out_backprop: T) -> (output: T) "
      "{T: type in [numeric]; data_format: string in ['NHWC','NCHW'] = 'NHWC'}",
      {"Sums over all axes but the channels: the gradient of a bias.", BiasAddGradShape,
       BiasAddGradGradient});

  plugin.Op(
      "Softmax(logits: T) -> (softmax: T) {T: type in [floats]}",
      {"Turns logits into probabilities along the last axis.", SoftmaxShape, SoftmaxGradient});
  plugin.Op("LogSoftmax(logits: T) -> (logsoftmax: T) {T: type in [floats]}",
            {"The logarithm of Softmax, without its underflow.", SoftmaxShape, LogSoftmaxGradient});
  plugin.Op(
      "SoftmaxCrossEntropyWithLogits(features: T, labels: T) -> (loss: T, backprop: T) "
      "{T: type in [floats]}",
      {"Each row's cross entropy against a distribution of labels, and its gradient.",
       CrossEntropyShape, CrossEntropyGradient});
  plugin.Op(
      "SparseSoftmaxCrossEntropyWithLogits(features: T, labels: Tlabels) -> (loss: T, "
      "backprop: T) {T: type in [floats]; Tlabels: type in [int32,int64] = int64}",
      {"Each row's cross entropy against one class, and its gradient.", SparseCrossEntropyShape,
       SparseCrossEntropyGradient});
  plugin.Op("L2Loss(t: T) -> (output: T) {T: type in [floats]}",
            {"Half the sum of the squares of all elements.", ScalarShape, L2LossGradient});
}

}  // namespace std_ops
