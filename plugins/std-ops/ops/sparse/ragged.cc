// Ragged tensors: flat values, and for each ragged axis the splits that cut the next into rows.
#include "definitions.h"

namespace std_ops {
namespace {

void RaggedShapes(Inference& node) {
  for (int i = 0; i < node.output_count(); ++i) node.Set(i, {kUnknown});
  if (node.op() != "RaggedGather") return;
  node.Set(node.output_count() - 1,
           Join({kUnknown},
                From(WithRankAtLeast(node.shape(node.input_count() - 2), 1, "the values"), 1)));
}

// Running the op on the rows' serial numbers tells where each went.
void RaggedGatherGradient(Gradient& g) {
  const int values = g.input_count() - 2;
  std::vector<Value> inputs(g.input_count());
  for (int i = 0; i < g.input_count(); ++i) inputs[i] = i == values ? Iota(RowsOf(g.x(i))) : g.x(i);
  const int last = g.output_count() - 1;
  const Value rows =
      Apply("RaggedGather", inputs, g.Copy({"PARAMS_RAGGED_RANK", "OUTPUT_RAGGED_RANK"}))
          .output(last);
  g.Set(values, Apply("UnsortedSegmentSum", {g.dy(last), rows, RowsOf(g.x(values))}));
}

void ToSparseGradient(Gradient& g) {
  g.Set(g.input_count() - 1, ReshapeLike(g.dy(1), g.x(g.input_count() - 1)));
}

void ToTensorShape(Inference& node) {
  if (node.shape(0).rank() == 1) node.Set(0, ShapeFromValues(node.input(0), "shape"));
}

void ToTensorGradient(Gradient& g) {
  const Value count = SizeOf(g.x(1));
  std::vector<Value> inputs = {g.x(0), ReshapeLike(Iota(count), g.x(1)), Index(count, -1)};
  for (int i = 3; i < g.input_count(); ++i) inputs.push_back(g.x(i));
  const Value places = Apply("RaggedTensorToTensor", inputs, g.Copy({"row_partition_types"}));
  g.Set(1, ReshapeLike(Apply("UnsortedSegmentSum", {g.dy(), places, count}), g.x(1)));
  if (g.wants(2))
    g.Set(2, Unbroadcast(Mask(Apply("Less", {places, Index(count, 0)}), g.dy()), g.x(2), g.dy()));
}

}  // namespace

void RegisterSparseRagged(od::Plugin& plugin) {
  plugin.Op(
      "RaggedRange(starts: T, limits: T, deltas: T) -> (rt_nested_splits: Tsplits, "
      "rt_dense_values: T) {T: type in [bfloat16,float,double,int32,int64] = int32; "
      "Tsplits: type in [int32,int64] = int64}",
      {"A ragged tensor with one range of numbers in each row.", RaggedShapes, NoGradient});
  plugin.Op(
      "RaggedGather(params_nested_splits: PARAMS_RAGGED_RANK*Tsplits, "
      "params_dense_values: Tvalues, indices: Tindices) "
      "-> (output_nested_splits: OUTPUT_RAGGED_RANK*Tsplits, output_dense_values: Tvalues) "
      "{Tvalues: type; Tindices: type in [int32,int64]; Tsplits: type in [int32,int64] = int64; "
      "PARAMS_RAGGED_RANK: int >= 1; OUTPUT_RAGGED_RANK: int >= 0}",
      {"Picks rows of a ragged tensor by index.", RaggedShapes, RaggedGatherGradient});
  plugin.Op(
      "RaggedTensorToSparse(rt_nested_splits: RAGGED_RANK*Tsplits, rt_dense_values: T) "
      "-> (sparse_indices: int64, sparse_values: T, sparse_dense_shape: int64) "
      "{RAGGED_RANK: int >= 1; T: type; Tsplits: type in [int32,int64] = int64}",
      {"A ragged tensor as a sparse one.", SparseShapes, ToSparseGradient});
  plugin.Op(
      "RaggedTensorToTensor(shape: Tshape, values: T, default_value: T, "
      "row_partition_tensors: num_row_partition_tensors*Tindex) -> (result: T) {T: type; "
      "Tindex: type in [int64,int32]; Tshape: type in [int64,int32]; "
      "num_row_partition_tensors: int >= 1; row_partition_types: list(string)}",
      {"A ragged tensor, padded or cut to a dense shape.", ToTensorShape, ToTensorGradient});
}

}  // namespace std_ops
