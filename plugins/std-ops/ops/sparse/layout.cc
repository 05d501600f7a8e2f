// Moving the entries of sparse tensors, each of which is its indices, values and shape.
#include "definitions.h"

namespace std_ops {
namespace {

void ToDenseGradient(Gradient& g) {
  const Value indices = Reshape(g.x(0), Pack({Index(g.x(), -1), SizeOf(g.x(1))}));
  const Value picked = Apply("GatherNd", {g.dy(), indices});
  g.Set(2, Unbroadcast(picked, g.x(2), picked));
  if (g.wants(3)) g.Set(3, SumAll(g.dy()) - SumAll(picked));
}

void ReshapeShapes(Inference& node) {
  const int64_t rank = Length(node.shape(2), "new_shape");
  node.Set(0, {WithRank(node.shape(0), 2, "input_indices").dim(0), rank});
  node.Set(1, {rank});
}

void FillShapes(Inference& node) {
  const bool is_ragged = node.op().starts_with("Ragged");
  node.Set(0, Replace(WithRank(node.shape(0), is_ragged ? 1 : 2, "the indices"), 0, kUnknown));
  node.Set(1, {kUnknown});
  node.Set(2, {kUnknown});
  node.Set(3, WithRank(node.shape(1), 1, "values"));
}

void FillRowsGradient(Gradient& g) {
  const Value parts = Apply(od::Text(g.op(), "Grad").c_str(), {g.y(3), g.dy(1)});
  g.Set(1, parts);
  g.Set(3, parts.output(1));
}

void FillGradShapes(Inference& node) {
  node.Set(0, WithRank(node.shape(0), 1, "reverse_index_map"));
  node.Set(1, Shape::Scalar());
}

void ReorderShapes(Inference& node) {
  node.Set(0, WithRank(node.shape(0), 2, "input_indices"));
  node.Set(1, WithRank(node.shape(1), 1, "input_values"));
}

void ReorderGradient(Gradient& g) {
  const Value order = Apply("SparseReorder", {g.x(0), Iota(SizeOf(g.x(1))), g.x(2)}).output(1);
  g.Set(1, Apply("UnsortedSegmentSum", {g.dy(1), order, SizeOf(order)}));
}

// Joining the entries' serial numbers tells where each has gone.
void SparseConcatGradient(Gradient& g) {
  const int parts = g.input_count() / 3;
  std::vector<Value> inputs(g.input_count());
  for (int i = 0; i < g.input_count(); ++i) inputs[i] = g.x(i);
  std::vector<Value> starts = {Index(g.x(), 0)};
  for (int i = 0; i < parts; ++i) {
    starts.push_back(starts[i] + SizeOf(g.x(parts + i)));
    inputs[parts + i] = Apply("Range", {starts[i], starts[i + 1], Index(g.x(), 1)});
  }
  const Value order = Apply("SparseConcat", inputs, g.Copy({"concat_dim", "N"})).output(1);
  const Value joined = Apply("UnsortedSegmentSum", {g.dy(1), order, starts.back()});
  for (int i = 0; i < parts; ++i) g.Set(parts + i, Subvector(joined, starts[i], starts[i + 1]));
}

// For an op whose outputs are sparse tensors of the rank of the indices in input `kInput`.
template <int kInput>
void PartShapes(Inference& node) {
  const int64_t rank = WithRank(node.shape(kInput), 2, "the indices").dim(1);
  const int parts = node.output_count() / 3;
  for (int i = 0; i < parts; ++i) {
    node.Set(i, {kUnknown, rank});
    node.Set(parts + i, {kUnknown});
    node.Set(2 * parts + i, {rank});
  }
}

void SparseSliceGradient(Gradient& g) {
  g.Set(1, Apply("SparseSliceGrad", {g.dy(1), g.x(0), g.x(3), g.y(0)}));
}

void SliceGradShape(Inference& node) {
  node.Set(0, {WithRank(node.shape(1), 2, "input_indices").dim(0)});
}

}  // namespace

void RegisterSparseLayout(od::Plugin& plugin) {
  plugin.Op(
      "SparseToDense(sparse_indices: Tindices, output_shape: Tindices, sparse_values: T, "
      "default_value: T) -> (dense: T) {validate_indices: bool = true; T: type; "
      "Tindices: type in [int32,int64]}",
      {"A dense tensor with these entries, and the default elsewhere.", ShapeFromInput<1>,
       ToDenseGradient});
  plugin.Op(
      "SparseReshape(input_indices: int64, input_shape: int64, new_shape: int64) "
      "-> (output_indices: int64, output_shape: int64)",
      {"The indices of a sparse tensor under another shape.", ReshapeShapes, NoGradient});
  plugin.Op(
      "SparseFillEmptyRows(indices: int64, values: T, dense_shape: int64, default_value: T) "
      "-> (output_indices: int64, output_values: T, empty_row_indicator: bool, "
      "reverse_index_map: int64) {T: type}",
      {"Gives each empty row of a sparse tensor one default entry.", FillShapes, FillRowsGradient});
  plugin.Op(
      "SparseFillEmptyRowsGrad(reverse_index_map: int64, grad_values: T) -> (d_values: T, "
      "d_default_value: T) {T: type}",
      {"The gradient of SparseFillEmptyRows.", FillGradShapes});
  plugin.Op(
      "RaggedFillEmptyRows(value_rowids: int64, values: T, nrows: int64, default_value: T) "
      "-> (output_value_rowids: int64, output_values: T, empty_row_indicator: bool, "
      "reverse_index_map: int64) {T: type}",
      {"Gives each empty row of a ragged tensor one default value.", FillShapes, FillRowsGradient});
  plugin.Op(
      "RaggedFillEmptyRowsGrad(reverse_index_map: int64, grad_values: T) -> (d_values: T, "
      "d_default_value: T) {T: type}",
      {"The gradient of RaggedFillEmptyRows.", FillGradShapes});
  plugin.Op(
      "SparseReorder(input_indices: int64, input_values: T, input_shape: int64) "
      "-> (output_indices: int64, output_values: T) {T: type}",
      {"Sorts the entries of a sparse tensor into row-major order.", ReorderShapes,
       ReorderGradient});
  plugin.Op(
      "SparseConcat(indices: N*int64, values: N*T, shapes: N*int64) -> (output_indices: int64, "
      "output_values: T, output_shape: int64) {concat_dim: int; N: int >= 2; T: type}",
      {"Joins sparse tensors along an axis.", PartShapes<0>, SparseConcatGradient});
  plugin.Op(
      "SparseSplit(split_dim: int64, indices: int64, values: T, shape: int64) "
      "-> (output_indices: num_split*int64, output_values: num_split*T, "
      "output_shape: num_split*int64) {num_split: int >= 1; T: type}",
      {"Cuts a sparse tensor into nearly equal parts along an axis.", PartShapes<1>});
  plugin.Op(
      "SparseSlice(indices: int64, values: T, shape: int64, start: int64, size: int64) "
      "-> (output_indices: int64, output_values: T, output_shape: int64) {T: type}",
      {"The entries of a sparse tensor that lie within a box.", PartShapes<0>,
       SparseSliceGradient});
  plugin.Op(
      "SparseSliceGrad(backprop_val_grad: T, input_indices: int64, input_start: int64, "
      "output_indices: int64) -> (val_grad: T) {T: type in [numeric]}",
      {"The gradient of SparseSlice.", SliceGradShape});
}

}  // namespace std_ops
