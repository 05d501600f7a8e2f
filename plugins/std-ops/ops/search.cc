// Finding, ranking and telling apart elements.
#include "common/approximate_top_k.h"
#include "definitions.h"

namespace std_ops {
namespace {

void WhereShape(Inference& node) { node.Set(0, {kUnknown, node.shape(0).rank()}); }

// The shape of input 0 without its last axis.
Shape RowsShape(const Inference& node) {
  const Shape input = WithRankAtLeast(node.shape(0), 1, "input");
  return Part(input, 0, input.rank() - 1);
}

void TopKShapes(Inference& node) {
  const int64_t k = node.Has("k") ? node.Int("k") : SizeFromValue(node.input(1), "k");
  for (const int output : {0, 1}) node.Set(output, Join(RowsShape(node), {k}));
}

// Each value picked is x's element at one place of the flattened tensor.
void TopKGradient(Gradient& g) {
  const Value last = RankOf(g.x()) - 1;
  const Value width = Apply("Gather", {ShapeOf(g.x(), OD_INT64), last});
  const Value outer = Subvector(ShapeOf(g.x(), OD_INT64), Index(last, 0), last);
  const Value starts = Reshape(Iota(Apply("Prod", {outer, Index(last, 0)})) * width, outer);
  const Value places = ExpandDims(starts, -1) + Cast(g.y(1), OD_INT64);
  g.Set(0,
        ReshapeLike(Apply("UnsortedSegmentSum", {g.dy(), places, SizeOf(g.x(), OD_INT64)}), g.x()));
}

void NthElementShape(Inference& node) { node.Set(0, RowsShape(node)); }

void NthElementGradient(Gradient& g) {
  const Value picked = Cast(Apply("Equal", {g.x(), ExpandDims(g.y(), -1)}), g.Type("T"));
  g.Set(0, picked * ExpandDims(g.dy() / Sum(picked, {-1}), -1));
}

void InTopKShape(Inference& node) {
  node.Set(
      0, {MergeSizes(WithRank(node.shape(0), 2, "predictions").dim(0),
                     Length(node.shape(1), "targets"), "the numbers of predictions and targets")});
}

void BoundShape(Inference& node) { node.Set(0, WithRank(node.shape(1), 2, "values")); }

void VectorShapes(Inference& node) {
  for (int i = 0; i < node.output_count(); ++i) node.Set(i, {kUnknown});
}

// The V2 ops have the axis as a second input.
void UniqueShapes(Inference& node) {
  VectorShapes(node);
  const Shape x = node.shape(0);
  if (node.input_count() == 1) return node.Set(1, WithRank(x, 1, "x"));
  if (!x.has_rank()) return node.Set(0, x);
  const std::optional<int64_t> axis = KnownValue(node.input(1));
  node.Set(0, axis ? Replace(x, Axis(*axis, x.rank()), kUnknown) : Shape::OfRank(x.rank()));
}

void ApproxTopKShapes(Inference& node) {
  const common::ApproximateCount count(node);
  const Shape input = node.shape(0);
  if (!input.has_rank()) return;
  const int axis = Axis(node.Int("reduction_dimension"), input.rank());
  for (const int output : {0, 1})
    node.Set(output, Replace(input, axis, count.Of(input.dim(axis), input.rank())));
}

void ApproxTopKGradient(Gradient& g) {
  const Value axis = AxisFromFront(Index(g.x(), g.Int("reduction_dimension")), g.x());
  const Value shape = ShapeOf(g.x(), OD_INT64);
  const Value size = Apply("Gather", {shape, axis});
  const Value count = Apply("Gather", {ShapeOf(g.y(), OD_INT64), axis});
  const Value inner = Apply("Prod", {Subvector(shape, axis + 1, RankOf(g.x())), Index(axis, 0)});
  const Value serial = ReshapeLike(Iota(SizeOf(g.y(), OD_INT64)), g.y());
  const Value outer = Apply("FloorDiv", {serial, count * inner});
  const Value places =
      (outer * size + Cast(g.y(1), OD_INT64)) * inner + Apply("FloorMod", {serial, inner});
  g.Set(0,
        ReshapeLike(Apply("UnsortedSegmentSum", {g.dy(), places, SizeOf(g.x(), OD_INT64)}), g.x()));
}

void IsotonicShapes(Inference& node) {
  for (const int output : {0, 1}) node.Set(output, node.shape(0));
}

// Each element gets the mean of the gradients in its block.
void IsotonicGradient(Gradient& g) {
  const Value count = SizeOf(g.x(), OD_INT64);
  const Value width = Apply("Gather", {ShapeOf(g.x(), OD_INT64), RankOf(g.x()) - 1});
  const Value serial = ReshapeLike(Iota(count), g.x());
  const Value blocks = serial - Apply("FloorMod", {serial, width}) + Cast(g.y(1), OD_INT64);
  const auto sums = [&](Value x) {
    return Apply("Gather", {Apply("UnsortedSegmentSum", {x, blocks, count}), blocks});
  };
  g.Set(0, Cast(sums(g.dy()) / sums(Apply("OnesLike", {g.dy()})), g.Type("T")));
}

}  // namespace

void RegisterSearch(od::Plugin& plugin) {
  plugin.Op(
      "Where(input: T) -> (index: int64) {T: type in [numeric,bool] = bool}",
      {"The coordinates of the elements that are true, or not zero.", WhereShape, NoGradient});
  plugin.Op(
      "TopK(input: T) -> (values: T, indices: int32) {k: int >= 0; sorted: bool = true; "
      "T: type in [real]}",
      {"An older form of TopKV2.", TopKShapes, TopKGradient});
  plugin.Op(
      "TopKV2(input: T, k: Tk) -> (values: T, indices: index_type) {sorted: bool = true; "
      "T: type in [real]; Tk: type in [int16,int32,int64] = int32; "
      "index_type: type in [int16,int32,int64] = int32}",
      {"The k largest elements along the last axis, in falling order, and their places.",
       TopKShapes, TopKGradient});
  plugin.Op(
      "NthElement(input: T, n: int32) -> (values: T) {reverse: bool = false; T: type in [real]}",
      {"The element at place n along the last axis, were that sorted.", NthElementShape,
       NthElementGradient});
  plugin.Op(
      "InTopK(predictions: float, targets: T) -> (precision: bool) {k: int; "
      "T: type in [int32,int64] = int32}",
      {"An older form of InTopKV2.", InTopKShape, NoGradient});
  plugin.Op(
      "InTopKV2(predictions: float, targets: T, k: T) -> (precision: bool) "
      "{T: type in [int32,int64] = int32}",
      {"Whether fewer than k predictions of each row exceed its target's.", InTopKShape,
       NoGradient});
  plugin.Op(
      "LowerBound(sorted_inputs: T, values: T) -> (output: out_type) {T: type; "
      "out_type: type in [int32,int64] = int32}",
      {"Counts the elements of each sorted row that are below each value.", BoundShape,
       NoGradient});
  plugin.Op(
      "UpperBound(sorted_inputs: T, values: T) -> (output: out_type) {T: type; "
      "out_type: type in [int32,int64] = int32}",
      {"Counts the elements of each sorted row that are at or below each value.", BoundShape,
       NoGradient});

  plugin.Op(
      "Bucketize(input: T) -> (output: int32) "
      "{T: type in [int32,int64,float,double]; boundaries: list(float)}",
      {"Counts the sorted boundaries at or below each element.", SameShape, NoGradient});

  plugin.Op(
      "Unique(x: T) -> (y: T, idx: out_idx) {T: type; out_idx: type in [int32,int64] = int32}",
      {"The distinct elements in order of appearance, and each element's place among them.",
       UniqueShapes});
  plugin.Op(
      "UniqueV2(x: T, axis: Taxis) -> (y: T, idx: out_idx) {T: type; "
      "Taxis: type in [int32,int64] = int64; out_idx: type in [int32,int64] = int32}",
      {"Unique, for the slices along an axis.", UniqueShapes});
  plugin.Op(
      "UniqueWithCounts(x: T) -> (y: T, idx: out_idx, count: out_idx) {T: type; "
      "out_idx: type in [int32,int64] = int32}",
      {"Unique, and how often each element occurs.", UniqueShapes});
  plugin.Op(
      "UniqueWithCountsV2(x: T, axis: Taxis) -> (y: T, idx: out_idx, count: out_idx) {T: type; "
      "Taxis: type in [int32,int64] = int64; out_idx: type in [int32,int64] = int32}",
      {"UniqueV2, and how often each slice occurs.", UniqueShapes});
  plugin.Op(
      "ListDiff(x: T, y: T) -> (out: T, idx: out_idx) {T: type; "
      "out_idx: type in [int32,int64] = int32}",
      {"The elements of x that y lacks, and their places.", VectorShapes, NoGradient});
  plugin.Op(
      "ApproxTopK(input: T) -> (values: T, indices: int32) {k: int >= 0; "
      "reduction_dimension: int = -1; recall_target: float = 0.95; is_max_k: bool = true; "
      "reduction_input_size_override: int = -1; aggregate_to_topk: bool = true; "
      "T: type in [half,bfloat16,float]}",
      {"The largest or smallest elements along an axis, and their places.", ApproxTopKShapes,
       ApproxTopKGradient});
  plugin.Op(
      "IsotonicRegression(input: T) -> (output: output_dtype, segments: int32) {T: type in [real]; "
      "output_dtype: type in [floats] = float}",
      {"The nearest rows that never rise, and the number of each element's level stretch.",
       IsotonicShapes, IsotonicGradient});
}

}  // namespace std_ops
