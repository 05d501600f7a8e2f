// Arithmetic on sparse tensors, reductions by segment, and ragged tensors.
#include "expressions.h"
#include "sparse/families.h"

namespace std_ops {
namespace {

void ValuesShape(Inference& node) { node.Set(0, WithRank(node.shape(1), 1, "the values")); }
void DenseShape(Inference& node) { node.Set(0, node.shape(3)); }

void SparseShapes(Inference& node) {
  node.Set(0, Shape::OfRank(2));
  node.Set(1, {kUnknown});
  node.Set(2, {kUnknown});
}

void AddGradShapes(Inference& node) {
  for (const int side : {0, 1})
    node.Set(side, {WithRank(node.shape(1 + side), 2, "the indices").dim(0)});
}

void AddGradient(Gradient& g) {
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
  const Value each = adds                      ? g.dy()
                     : g.op().ends_with("Mul") ? g.dy() * Conj(g.x(1))
                                               : -by_values * Conj(g.y());
  // The coordinates in the dense input: the last few, and 0 where it broadcasts.
  const Value shape = ShapeOf(g.x(3), OD_INT64);
  const Value start = Pack({Index(shape, 0), SizeOf(g.x(2)) - SizeOf(shape)});
  const Value at =
      Apply("Minimum", {Apply("Slice", {g.x(0), start, Indices(shape, {-1, -1})}), shape - 1});
  g.Set(3, Apply("ScatterNd", {at, each, shape}));
}

void ProductShape(Inference& node) {
  node.Set(0, {WithRank(ShapeFromValues(node.input(2), "a_shape"), 2, "a")
                   .dim(node.Bool("adjoint_a") ? 1 : 0),
               WithRank(node.shape(3), 2, "b").dim(node.Bool("adjoint_b") ? 0 : 1)});
}

void ProductGradient(Gradient& g) {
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

void SoftmaxGradient(Gradient& g) {
  const Value sums = Apply("SparseReduceSum", {g.x(0), g.dy() * g.y(), g.x(2), Index(g.x(), -1)},
                           {{"keep_dims", true}});
  g.Set(1, Apply("SparseDenseCwiseAdd", {g.x(0), g.dy(), g.x(2), -sums}) * g.y());
}

// The number of segments is the last input, where the op is told it.
void SegmentShape(Inference& node) {
  const int rank = node.op().starts_with("Unsorted") ? node.shape(1).rank() : 1;
  if (rank == kUnknown) return;
  const int64_t count = node.input_count() > 2
                            ? SizeFromValue(node.input(node.input_count() - 1), "num_segments")
                            : kUnknown;
  node.Set(0, Join({count}, From(WithRankAtLeast(node.shape(0), rank, "data"), rank)));
}

// A negative id stands for a segment past the last, whose gradient is zero.
void SegmentGradient(Gradient& g) {
  const Value count = RowsOf(g.y(), OD_INT64);
  const Value given = Cast(g.x(1), OD_INT64);
  const Value ids = Select(Apply("Less", {given, Scalar(given, 0)}), count, given);
  const auto reduce = [&](const char* op, Value rows) { return Apply(op, {rows, ids, count + 1}); };
  const auto spread = [&](Value segments) { return Apply("Gather", {segments, ids}); };
  const Value dy = spread(Apply("UnsortedSegmentSum", {g.dy(), Iota(count), count + 1}));
  const auto is = [&](const char* kind) { return g.op().find(kind) != std::string_view::npos; };
  if (is("Sum")) return g.Set(0, dy);
  if (is("Prod")) {
    const Value is_zero = Apply("Equal", {g.x(), Scalar(dy, 0)});
    const Value zeros = Cast(is_zero, OD_INT32);
    const Value factors = Select(is_zero, Scalar(dy, 1), g.x());
    const Value others_nonzero =
        Apply("Equal", {spread(reduce("UnsortedSegmentSum", zeros)), zeros});
    return g.Set(0, dy * Conj(Mask(others_nonzero,
                                   spread(reduce("UnsortedSegmentProd", factors)) / factors)));
  }
  const Value takes_part =
      is("Mean") ? Apply("OnesLike", {dy})
                 : Cast(Apply("Equal", {g.x(), spread(reduce(is("Max") ? "UnsortedSegmentMax"
                                                                       : "UnsortedSegmentMin",
                                                             g.x()))}),
                        dy.dtype());
  g.Set(0, dy * takes_part / spread(reduce("UnsortedSegmentSum", takes_part)));
}

void PickedSegmentGradient(Gradient& g) {
  g.Set(0, Apply(od::Text(g.op().substr(0, g.op().find("With")), "Grad").c_str(),
                 {g.dy(), g.x(1), g.x(2), RowsOf(g.x())}));
}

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

void DefineSegments(od::Plugin& plugin) {
  const std::string counted =
      ", num_segments: Tnumsegments) -> (output: T) {Tnumsegments: type in [int32,int64] = int32; ";
  for (const auto& [kind, noun, types] : {std::array<std::string_view, 3>{"Sum", "sum", "numeric"},
                                          {"Mean", "mean", "numeric"},
                                          {"Prod", "product", "numeric"},
                                          {"Max", "maximum", "real"},
                                          {"Min", "minimum", "real"}}) {
    const auto define = [&](const std::string& name, const std::string& rest, const char* ids) {
      plugin.Op(od::Text(name, "(data: T, segment_ids: Tindices", rest, "T: type in [", types,
                         "]; Tindices: type in [int32,int64]}"),
                {od::Text("The ", noun, " of the rows that share a segment id. ", ids).c_str(),
                 SegmentShape, SegmentGradient});
    };
    define(od::Text("Segment", kind), ") -> (output: T) {", "The ids are sorted.");
    if (kind == "Mean") continue;
    define(od::Text("Segment", kind, "V2"), counted, "The ids are sorted, and below num_segments.");
    if (kind != "Sum")
      define(od::Text("UnsortedSegment", kind), counted, "A negative id drops its row.");
  }
  plugin.Op(
      "SparseSegmentSumWithNumSegments(data: T, indices: Tidx, segment_ids: Tsegmentids, "
      "num_segments: Tnumsegments) -> (output: T) {T: type in [real]; "
      "Tidx: type in [int32,int64] = int32; Tnumsegments: type in [int32,int64] = int32; "
      "Tsegmentids: type in [int32,int64] = int32; sparse_gradient: bool = false}",
      {"SparseSegmentSum, with a given number of segments.", SegmentShape, PickedSegmentGradient});
  plugin.Op(
      "SparseSegmentMeanWithNumSegments(data: T, indices: Tidx, segment_ids: Tsegmentids, "
      "num_segments: Tnumsegments) -> (output: T) {T: type in [floats]; "
      "Tidx: type in [int32,int64] = int32; Tnumsegments: type in [int32,int64] = int32; "
      "Tsegmentids: type in [int32,int64] = int32; sparse_gradient: bool = false}",
      {"SparseSegmentMean, with a given number of segments.", SegmentShape, PickedSegmentGradient});
  plugin.Op(
      "SparseSegmentSqrtNWithNumSegments(data: T, indices: Tidx, segment_ids: Tsegmentids, "
      "num_segments: Tnumsegments) -> (output: T) {T: type in [floats]; "
      "Tidx: type in [int32,int64] = int32; Tnumsegments: type in [int32,int64] = int32; "
      "Tsegmentids: type in [int32,int64] = int32; sparse_gradient: bool = false}",
      {"SparseSegmentSqrtN, with a given number of segments.", SegmentShape,
       PickedSegmentGradient});
}

}  // namespace

void DefineSparseArithmetic(od::Plugin& plugin) {
  DefineSegments(plugin);
  plugin.Op(
      "SparseAdd(a_indices: int64, a_values: T, a_shape: int64, b_indices: int64, b_values: T, "
      "b_shape: int64, thresh: Treal) -> (sum_indices: int64, sum_values: T, sum_shape: int64) "
      "{T: type in [numeric]; Treal: type in [real]}",
      {"Adds two sparse tensors, and drops sums below a threshold.", SparseShapes, AddGradient});
  plugin.Op(
      "SparseAddGrad(backprop_val_grad: T, a_indices: int64, b_indices: int64, "
      "sum_indices: int64) -> (a_val_grad: T, b_val_grad: T) {T: type in [numeric]}",
      {"The gradient of SparseAdd.", AddGradShapes});
  plugin.Op(
      "SparseTensorDenseAdd(a_indices: Tindices, a_values: T, a_shape: Tindices, b: T) "
      "-> (output: T) {T: type in [numeric]; Tindices: type in [int32,int64]}",
      {"Adds a sparse tensor to a dense one.", DenseShape, DenseAddGradient});
  plugin.Op(
      "SparseDenseCwiseAdd(sp_indices: int64, sp_values: T, sp_shape: int64, dense: T) "
      "-> (output: T) {T: type in [numeric]}",
      {"Adds to each entry the element of a dense tensor at its place.", ValuesShape,
       WithDenseGradient});
  plugin.Op(
      "SparseDenseCwiseMul(sp_indices: int64, sp_values: T, sp_shape: int64, dense: T) "
      "-> (output: T) {T: type in [numeric]}",
      {"Multiplies each entry by the element of a dense tensor at its place.", ValuesShape,
       WithDenseGradient});
  plugin.Op(
      "SparseDenseCwiseDiv(sp_indices: int64, sp_values: T, sp_shape: int64, dense: T) "
      "-> (output: T) {T: type in [numeric]}",
      {"Divides each entry by the element of a dense tensor at its place.", ValuesShape,
       WithDenseGradient});
  plugin.Op(
      "SparseTensorDenseMatMul(a_indices: Tindices, a_values: T, a_shape: int64, b: T) "
      "-> (product: T) {T: type; Tindices: type in [int32,int64] = int64; "
      "adjoint_a: bool = false; adjoint_b: bool = false}",
      {"The product of a sparse matrix and a dense one.", ProductShape, ProductGradient});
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
      {"Softmax over the entries of each innermost row.", ValuesShape, SoftmaxGradient});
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
