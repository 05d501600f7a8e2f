// Softmax over the last axis, and the cross entropies built on it.
#include <opdock/plugin/broadcast.hpp>
#include "drivers/map.h"
#include "drivers/reduce.h"

namespace gpu {
namespace {

void LaunchSoftmax(const od::Call& call, SoftmaxOp op, od::Tensor logits, od::Tensor output,
                   Array labels = {}, Array losses = {}) {
  if (logits.size() == 0) return;
  const Array dense_labels = op == SoftmaxOp::kCrossEntropy ? labels : Array();
  const Lanes lanes = LanesFor(logits.dtype(), logits.dims().back(),
                               {ArrayOf(logits), ArrayOf(output), dense_labels});
  const Rows rows = RowsOf(logits, lanes);
  Launch(call, SoftmaxKernel(lanes), BlocksFor(rows),
         SoftmaxArgs{op, ArrayOf(logits), labels, ArrayOf(output), losses, rows});
}

template <SoftmaxOp kOp>
void Softmax(od::Call& call, od::Tensor logits) {
  RequireMinRank(logits, 1, "logits");
  LaunchSoftmax(call, kOp, logits, call.Output(0, logits.dims(), od::Reuse(0)));
}

void CrossEntropy(od::Call& call, od::Tensor features, od::Tensor labels) {
  const od::DimVector dims = od::BroadcastDims(features.dims(), labels.dims());
  od::Require(dims.size() == 2, "features and labels must make a matrix, but have shapes ",
              features.dims(), " and ", labels.dims());
  const auto expand = [&](od::Tensor x) -> od::Tensor {
    if (od::SameDims(x.dims(), dims)) return x;
    const od::Tensor expanded = call.Temporary(x.dtype(), dims);
    Map(call, MapOp::kCopy, {x}, expanded);
    return expanded;
  };
  const od::Tensor losses = call.Output(0, od::Dims(dims).first(1));
  const od::Tensor gradients = call.Output(1, dims);
  if (dims[1] == 0) return Zero(call, losses);
  const od::Tensor logits = expand(features);
  LaunchSoftmax(call, SoftmaxOp::kCrossEntropy, logits, gradients, ArrayOf(expand(labels)),
                ArrayOf(losses));
}

void SparseCrossEntropy(od::Call& call, od::Tensor features, od::Tensor labels) {
  features.RequireRank(2, "features");
  RequireDims(labels, features.dims().first(1), "labels");
  od::Require(features.dim(1) > 0, "features, of shape ", features.dims(),
              ", must have at least one class");
  const od::Tensor classes = UploadIndices(call, labels, features.dim(1), "labels");
  const od::Tensor losses = call.Output(0, labels.dims());
  const od::Tensor gradients = call.Output(1, features.dims(), od::Reuse(0));
  LaunchSoftmax(call, SoftmaxOp::kSparseCrossEntropy, features, gradients, ArrayOf(classes),
                ArrayOf(losses));
}

}  // namespace

void RegisterSoftmax(od::Plugin& plugin, const Settings& /*settings*/) {
  plugin.Kernel<Softmax<SoftmaxOp::kSoftmax>>("Softmax", {kFloats}, OnGpu());
  plugin.Kernel<Softmax<SoftmaxOp::kLogSoftmax>>("LogSoftmax", {kFloats}, OnGpu());
  plugin.Kernel<CrossEntropy>("SoftmaxCrossEntropyWithLogits", {kFloats}, OnGpu());
  plugin.Kernel<SparseCrossEntropy>("SparseSoftmaxCrossEntropyWithLogits", {kFloats},
                                    OnGpu(od::Args(1)));
}

}  // namespace gpu
