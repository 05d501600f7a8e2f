// Arithmetic on sparse tensors.
#include "definitions.h"

namespace std_ops {
namespace {

void ValuesShape(Inference& node) { node.Set(0, WithRank(node.shape(1), 1, "the values")); }
void DenseShape(Inference& node) { node.Set(0, node.shape(3)); }

void AddGradShapes(Inference& node) {
  for (const int side : {0, 1})
    node.Set(side, {WithRank(node.shape(1 + side), 2, "the indices").dim(0)});
}

void SparseAddGradient(Gradient& g) {
  const Value parts = Apply("SparseAddGrad", {g.dy(1), g.x(0), g.x(3), g.y(0)});
  g.Set(1, parts);
  g.Set(4, parts.output(1));
}

void DenseAddGradient(Gradient& g) {
  g.Set(1, Apply("GatherNd", {g.dy(), g.x(0)}));
  g.Set(3, g.dy());
}

void WithDenseGradient(Gradient& g) {
  const bool adds = g.op().ends_with("Add");
  const Value by_values =
      adds ? g.dy() : Apply(std::string(g.op()).c_str(), {g.x(0), g.dy(), g.x(2), Conj(g.x(3))});
  g.Set(1, by_values);
  if (!g.wants(3)) return;
  Value each = g.dy();
  if (g.op().ends_with("Mul")) each = g.dy() * Conj(g.x(1));
  if (g.op().ends_with("Div")) each = -by_values * Conj(g.y());
  // The coordinates in the dense input: the last few, and 0 where it broadcasts.
  const Value shape = ShapeOf(g.x(3), OD_INT64);
  const Value start = Pack({Index(shape, 0), SizeOf(g.x(2)) - SizeOf(shape)});
  const Value at =
      Apply("Minimum", {Apply("Slice", {g.x(0), start, Indices(shape, {-1, -1})}), shape - 1});
  g.Set(3, Apply("ScatterNd", {at, each, shape}));
}

void SparseProductShape(Inference& node) {
  node.Set(0, {WithRank(ShapeFromValues(node.input(2), "a_shape"), 2, "a")
                   .dim(node.Bool("adjoint_a") ? 1 : 0),
               WithRank(node.shape(3), 2, "b").dim(node.Bool("adjoint_b") ? 0 : 1)});
}

void SparseProductGradient(Gradient& g) {
  const auto turn = [&](Value x) {
    return g.Bool("adjoint_b") ? Conj(Apply("Transpose", {x, Indices(x, {1, 0})})) : x;
  };
  const int row = g.Bool("adjoint_a") ? 1 : 0;
  if (g.wants(3))
    g.Set(3, turn(Apply("SparseTensorDenseMatMul", {g.x(0), g.x(1), g.x(2), g.dy()},
                        {{"adjoint_a", row == 0}})));
  if (!g.wants(1)) return;
  const Value at = Apply("Unpack", {g.x(0)}, {{"num", 2}, {"axis", 1}});
  const Value by_entries = Sum(Apply("Gather", {g.dy(), at.output(row)}) *
                                   Conj(Apply("Gather", {turn(g.x(3)), at.output(1 - row)})),
                               {1});
  g.Set(1, g.Bool("adjoint_a") ? Conj(by_entries) : by_entries);
}

void ReducedShape(Inference& node) {
  const int64_t rank = Length(node.shape(2), "input_shape");
  // A static length may be anything, but one whose values are followed is short.
  if (node.Bool("keep_dims") && PartialValues(node.input(2))) node.Set(0, Shape::OfRank(rank));
}

void ReduceSumGradient(Gradient& g) {
  const Value axes = Apply("FloorMod", {Reshape(g.x(3), Indices(g.x(), {-1, 1})), SizeOf(g.x(2))});
  const Value ones = Apply("Fill", {Pack({SizeOf(axes)}), Scalar(g.x(), 1)});
  const Value kept = Apply("TensorScatterUpdate", {g.x(2), axes, ones});
  g.Set(1, Apply("GatherNd", {Reshape(g.dy(), kept), Apply("Minimum", {g.x(0), kept - 1})}));
}

void SparseSoftmaxGradient(Gradient& g) {
  const Value sums = Apply("SparseReduceSum", {g.x(0), g.dy() * g.y(), g.x(2), Index(g.x(), -1)},
                           {{"keep_dims", true}});
  g.Set(1, Apply("SparseDenseCwiseAdd", {g.x(0), g.dy(), g.x(2), -sums}) * g.y());
}

void SparseExtremumShapes(Inference& node) {
  node.Set(0, {kUnknown, WithRank(node.shape(0), 2, "a_indices").dim(1)});
  node.Set(1, {kUnknown});
}

}  // namespace

void RegisterSparseArithmetic(od::Plugin& plugin) {
  plugin.Op(
      "SparseAdd(a_indices: int64, a_values: T, a_shape: int64, b_indices: int64, b_values: T, "
      "b_shape: int64, thresh: Treal) -> (sum_indices: int64, sum_values: T, sum_shape: int64) "
      "{T: type in [numeric]; Treal: type in [real]}",
      {"Adds two sparse tensors, and drops sums below a threshold.", SparseShapes,
       SparseAddGradient});
  plugin.Op(
      "SparseAddGrad(backprop_val_grad: T, a_indices: int64, b_indices: int64, "
      "sum_indices: int64) -> (a_val_grad: T, b_val_grad: T) {T: type in [numeric]}",
      {"The gradient of SparseAdd.", AddGradShapes});
  plugin.Op(
      "SparseTensorDenseAdd(a_indices: Tindices, a_values: T, a_shape: Tindices, b: T) "
      "-> (output: T) {T: type in [numeric]; Tindices: type in [int32,int64]}",
      {"Adds a sparse tensor to a dense one.", DenseShape, DenseAddGradient});
  const auto with_dense = [&](const char* name, const char* action) {
    const std::string summary = od::Text(action, " the element of a dense tensor at its place.");
    plugin.Op(od::Text(name,
                       "(sp_indices: int64, sp_values: T, sp_shape: int64, dense: T) "
                       "-> (output: T) {T: type in [numeric]}"),
              {summary.c_str(), ValuesShape, WithDenseGradient});
  };
  with_dense("SparseDenseCwiseAdd", "Adds to each entry");
  with_dense("SparseDenseCwiseMul", "Multiplies each entry by");
  with_dense("SparseDenseCwiseDiv", "Divides each entry by");
  plugin.Op(
      "SparseTensorDenseMatMul(a_indices: Tindices, a_values: T, a_shape: int64, b: T) "
      "-> (product: T) {T: type; Tindices: type in [int32,int64] = int64; "
      "adjoint_a: bool = false; adjoint_b: bool = false}",
      {"The product of a sparse matrix and a dense one.", SparseProductShape,
       SparseProductGradient});
  plugin.Op(
      "SparseReduceSum(input_indices: int64, input_values: T, input_shape: int64, "
      "reduction_axes: int32) -> (output: T) {keep_dims: bool = false; T: type in [numeric]}",
      {"The dense sum of a sparse tensor along some axes.", ReducedShape, ReduceSumGradient});
  plugin.Op(
      "SparseReduceMax(input_indices: int64, input_values: T, input_shape: int64, "
      "reduction_axes: int32) -> (output: T) {keep_dims: bool = false; T: type in [real]}",
      {"The largest entry along some axes, or 0 where there is none.", ReducedShape});
  plugin.Op(
      "SparseReduceSumSparse(input_indices: int64, input_values: T, input_shape: int64, "
      "reduction_axes: int32) -> (output_indices: int64, output_values: T, output_shape: int64) "
      "{keep_dims: bool = false; T: type in [numeric]}",
      {"SparseReduceSum, as a sparse tensor.", SparseShapes});
  plugin.Op(
      "SparseReduceMaxSparse(input_indices: int64, input_values: T, input_shape: int64, "
      "reduction_axes: int32) -> (output_indices: int64, output_values: T, output_shape: int64) "
      "{keep_dims: bool = false; T: type in [real]}",
      {"SparseReduceMax, as a sparse tensor.", SparseShapes});
  plugin.Op(
      "SparseSoftmax(sp_indices: int64, sp_values: T, sp_shape: int64) -> (output: T) "
      "{T: type in [half,float,double]}",
      {"Softmax over the entries of each innermost row.", ValuesShape, SparseSoftmaxGradient});
  const char* const extremum =
      "(a_indices: int64, a_values: T, a_shape: int64, b_indices: int64, b_values: T, "
      "b_shape: int64) -> (output_indices: int64, output_values: T) {T: type in ";
  plugin.Op(od::Text("SparseSparseMaximum", extremum, "[real]}"),
            {"The element-wise maximum of two sparse tensors.", SparseExtremumShapes});
  plugin.Op(od::Text("SparseSparseMinimum", extremum, "[numeric]}"),
            {"The element-wise minimum of two sparse tensors.", SparseExtremumShapes});
}

}  // namespace std_ops
