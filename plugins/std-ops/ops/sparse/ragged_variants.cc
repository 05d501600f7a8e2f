// Ragged tensors in variants, in which form they pass through loops and lists.
#include "definitions.h"

namespace std_ops {
namespace {

void RaggedToVariantShape(Inference& node) {
  const int levels = node.input_count() - 1;
  for (int level = 0; level < levels; ++level) Length(node.shape(level), "row splits");
  if (!node.Bool("batched_input")) return node.Set(0, Shape::Scalar());
  const int64_t size = WithRankAtLeast(node.shape(0), 1, "a batch").dim(0);
  node.Set(0, {levels > 0 ? SubtractSizes(size, 1) : size});
}

void RaggedFromVariantShapes(Inference& node) {
  for (int level = 0; level + 1 < node.output_count(); ++level) node.Set(level, {kUnknown});
}

void RaggedToVariantGradient(Gradient& g) {
  const int levels = g.input_count() - 1;
  const Value values = g.x(levels);
  // Where each row begins among the values.
  Value starts = levels > 0 ? g.x(0) : Index(values, 0, OD_INT64);
  for (int level = 1; level < levels; ++level) starts = Apply("Gather", {g.x(level), starts});
  g.Set(levels, Apply("RaggedTensorToVariantGradient", {g.dy(), starts, ShapeOf(values)},
                      g.Copy({"Tvalues"})));
}

void RaggedFromVariantGradient(Gradient& g) {
  const int levels = g.output_count() - 1;
  int64_t outer = g.x().shape().rank();
  if (outer == kUnknown) {
    od::Require(g.Int("input_ragged_rank") >= 0, "the gradient needs input_ragged_rank");
    outer = levels - g.Int("input_ragged_rank");
  }
  // The splits of all but the last axis of the variants only say how to fold those.
  std::vector<Value> inputs;
  for (int level = std::max(static_cast<int>(outer) - 1, 0); level < levels; ++level)
    inputs.push_back(g.y(level));
  const int ragged_rank = static_cast<int>(inputs.size());
  inputs.push_back(g.dy(levels));
  std::vector<od::Attr> attrs = g.Copy({"Tsplits"});
  attrs.insert(attrs.end(), {{"batched_input", outer > 0}, {"RAGGED_RANK", ragged_rank}});
  const Value variants = Apply("RaggedTensorToVariant", inputs, attrs);
  g.Set(0, outer > 1 ? ReshapeLike(variants, g.x()) : variants);
}

}  // namespace

void RegisterSparseRaggedVariants(od::Plugin& plugin) {
  plugin.Op(
      "RaggedTensorToVariant(rt_nested_splits: RAGGED_RANK*Tsplits, rt_dense_values: Tvalues) "
      "-> (encoded_ragged: variant) {RAGGED_RANK: int >= 0; Tvalues: type; "
      "Tsplits: type in [int32,int64] = int64; batched_input: bool}",
      {"Puts a ragged tensor, or each of its rows, into a variant.", RaggedToVariantShape,
       RaggedToVariantGradient});
  plugin.Op(
      "RaggedTensorFromVariant(encoded_ragged: variant) "
      "-> (output_nested_splits: output_ragged_rank*Tsplits, output_dense_values: Tvalues) "
      "{input_ragged_rank: int >= -1; output_ragged_rank: int >= 0; Tvalues: type; "
      "Tsplits: type in [int32,int64] = int64}",
      {"Stacks the ragged tensors that variants hold.", RaggedFromVariantShapes,
       RaggedFromVariantGradient});
  plugin.Op(
      "RaggedTensorToVariantGradient(encoded_ragged_grad: variant, row_splits: Tsplits, "
      "dense_values_shape: int32) -> (dense_values_grad: Tvalues) {Tvalues: type; "
      "Tsplits: type in [int32,int64] = int64}",
      {"The gradient of RaggedTensorToVariant.", ShapeFromInput<2>});
}

}  // namespace std_ops
