// Softmax over the last axis, and the cross entropies built on it.
#include "definitions.h"

namespace std_ops {
namespace {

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

}  // namespace

void RegisterSoftmax(od::Plugin& plugin) {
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
}

}  // namespace std_ops
