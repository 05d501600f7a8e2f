// Ops that move rows by index: gathers, segment sums and their kin.
#include <algorithm>

#include "expressions.h"
#include "families.h"

namespace std_ops {
namespace {

// The shape of a gather along `axis`. Either it or `batch_dims` may count from the back.
Shape GatheredShape(const Shape& params, const Shape& indices, int64_t axis, int64_t batch_dims) {
  if (!WithRankAtLeast(params, 1, "params").has_rank()) return {};
  const int from_front = Axis(axis, params.rank());
  if (!indices.has_rank()) return {};
  const int64_t batch = batch_dims < 0 ? batch_dims + indices.rank() : batch_dims;
  od::Require(batch >= 0 && batch <= indices.rank() && batch <= from_front, "batch_dims is ",
              batch_dims, ", which does not fit axis ", axis, " and indices of shape ",
              Show(indices));
  return Join(Join(Part(params, 0, from_front), From(indices, batch)),
              From(params, from_front + 1));
}

void GatherShape(Inference& node) {
  node.Set(0, GatheredShape(node.shape(0), node.shape(1), 0, 0));
}

void GatherV2Shape(Inference& node) {
  RequireScalar(node.shape(2), "axis");
  const Shape params = WithRankAtLeast(node.shape(0), 1, "params");
  const Shape indices = node.shape(1);
  const int64_t batch_dims = node.Int("batch_dims");
  if (const auto axis = KnownValue(node.input(2))) {
    node.Set(0, GatheredShape(params, indices, *axis, batch_dims));
  } else if (const Shape last = GatheredShape(params, indices, -1, batch_dims); last.has_rank()) {
    node.Set(0, Shape::OfRank(last.rank()));
  }
}

void ResourceGatherShape(Inference& node) {
  const int64_t batch_dims = node.Int("batch_dims");
  od::Require(batch_dims >= 0, "batch_dims must not be negative, but is ", batch_dims);
  node.Set(0, GatheredShape(VariableShape(node.input(0)), node.shape(1), batch_dims, batch_dims));
}

// The gradient of any gather from a tensor whose sizes, as int64, are `shape`. That tensor is seen
// as [batch, outer, size, inner], so that one segment sum over its first three axes serves.
Value Scatter(const Gradient& g, Value shape, Value axis, int64_t batch_dims) {
  const auto count = [&](Value sizes, Value begin, Value end) {
    return Apply("Prod", {Subvector(sizes, begin, end), Index(sizes, 0)});
  };
  const Value indices = g.x(1);
  const Value batch_end =
      batch_dims < 0 ? RankOf(indices) + Index(indices, batch_dims) : Index(indices, batch_dims);
  const Value batch = count(shape, Index(shape, 0), batch_end);
  const Value outer = count(shape, batch_end, axis);
  const Value size = Apply("Gather", {shape, axis});
  const Value inner = count(shape, axis + 1, SizeOf(shape));
  const Value picks = count(ShapeOf(indices, OD_INT64), batch_end, RankOf(indices));
  const Value one = Scalar(size, 1);

  const Value starts = Reshape(Iota(batch * outer) * size, Pack({batch, outer, one}));
  const Value rows = starts + Reshape(Cast(indices, OD_INT64), Pack({batch, one, picks}));
  const Value updates = Reshape(g.dy(), Pack({batch, outer, picks, inner}));
  return Reshape(Apply("UnsortedSegmentSum", {updates, rows, batch * outer * size}), shape);
}

void GatherGradient(Gradient& g) {
  if (!g.wants(0)) return;
  g.Set(0, Apply("UnsortedSegmentSum", {g.dy(), g.x(1), RowsOf(g.x(), OD_INT64)}));
}

void GatherV2Gradient(Gradient& g) {
  if (!g.wants(0)) return;
  const Value axis = AxisFromFront(g.x(2), g.x());
  g.Set(0, Scatter(g, ShapeOf(g.x(), OD_INT64), axis, g.Int("batch_dims")));
}

void ResourceGatherGradient(Gradient& g) {
  const int64_t batch_dims = g.Int("batch_dims");
  if (batch_dims == 0) return GatherGradient(g);
  if (!g.wants(0)) return;
  const Value shape = ShapeOf(g.x(), OD_INT64);
  g.Set(0, Scatter(g, shape, Index(shape, batch_dims), batch_dims));
}

// Gathers rows, with zeros for negative indices.
Value GatherOrZero(Value rows, Value indices) {
  const Value first_axis = Index(rows, 0);
  const Value row_shape = Subvector(ShapeOf(rows), Index(rows, 1), RankOf(rows));
  const Value zeros =
      Apply("Fill", {Concat({Indices(rows, {1}), row_shape}, first_axis), Scalar(rows, 0)});
  const Value shifted = Cast(indices, OD_INT64) + 1;
  return Apply("Gather", {Concat({zeros, rows}, first_axis),
                          Apply("Maximum", {shifted, Scalar(shifted, 0)})});
}

// What is left of `data` once the axes that `indices` covers are taken from its front.
Shape RowShape(const Shape& data, const Shape& indices, std::string_view what) {
  if (!data.has_rank() || !indices.has_rank()) return {};
  Merge(Part(data, 0, std::min(data.rank(), indices.rank())), indices,
        od::Text("the first axes of data and ", what));
  return From(data, indices.rank());
}

void UnsortedSegmentSumShape(Inference& node) {
  const int64_t segments = SizeFromValue(node.input(2), "num_segments");
  node.Set(0, Join({segments}, RowShape(node.shape(0), node.shape(1), "segment_ids")));
}

void UnsortedSegmentSumGradient(Gradient& g) {
  if (g.wants(0)) g.Set(0, GatherOrZero(g.dy(), g.x(1)));
}

// For the SparseSegment ops and their gradient ops, which are told their rows.
void SparseSegmentShape(Inference& node) {
  const Shape data = WithRankAtLeast(node.shape(0), 1, "the data");
  MergeSizes(Length(node.shape(1), "indices"), Length(node.shape(2), "segment_ids"),
             "the lengths of indices and segment_ids");
  const int64_t rows =
      node.input_count() > 3 ? SizeFromValue(node.input(3), "output_dim0") : kUnknown;
  node.Set(0, Join({rows}, From(data, 1)));
}

void SparseSegmentGradient(Gradient& g) {
  if (!g.wants(0)) return;
  g.Set(0, Apply(od::Text(g.op(), "Grad").c_str(), {g.dy(), g.x(1), g.x(2), RowsOf(g.x())}));
}

void SparseSegmentGradGradient(Gradient& g) {
  if (!g.wants(0)) return;
  const std::string forward(g.op().substr(0, g.op().rfind("Grad")));
  const Value segments = Apply(forward.c_str(), {g.dy(), g.x(1), g.x(2)});
  // The forward op stops at the last segment in use, and `grad` may have more rows.
  g.Set(0, Apply("UnsortedSegmentSum", {segments, Iota(RowsOf(segments)), RowsOf(g.x())}));
}

void DynamicStitchShape(Inference& node) {
  const int parts = node.input_count() / 2;
  Shape row;
  int64_t rows = 0;
  bool rows_known = true;
  for (int i = 0; i < parts; ++i) {
    row = Merge(row, RowShape(node.shape(parts + i), node.shape(i), "indices"),
                "the rows of all data");
    const std::optional<Ints> indices = KnownValues(node.input(i));
    rows_known = rows_known && indices;
    for (const int64_t index : indices.value_or(Ints())) rows = std::max(rows, index + 1);
  }
  node.Set(0, Join({rows_known ? rows : kUnknown}, row));
}

// A row that a later one overwrites gets no gradient. Stitching serial numbers tells which stay.
void DynamicStitchGradient(Gradient& g) {
  const int parts = g.input_count() / 2;
  std::vector<Value> inputs(g.input_count());
  Value first = Index(g.x(), 0);
  for (int i = 0; i < parts; ++i) {
    const Value count = SizeOf(g.x(i));
    inputs[i] = g.x(i);
    inputs[parts + i] = Reshape(Iota(count) + first, ShapeOf(g.x(i)));
    first = first + count;
  }
  const Value writers = Apply("DynamicStitch", inputs, {{"N", parts}});
  for (int i = 0; i < parts; ++i) {
    if (!g.wants(parts + i)) continue;
    const Value stays = Apply("Equal", {Apply("Gather", {writers, g.x(i)}), inputs[parts + i]});
    g.Set(parts + i, GatherOrZero(g.dy(), Select(stays, g.x(i), Index(stays, -1))));
  }
}

void UniqueShape(Inference& node) {
  node.Set(0, {kUnknown});
  node.Set(1, WithRank(node.shape(0), 1, "x"));
}

}  // namespace

void DefineGathers(od::Plugin& plugin) {
  plugin.Op(
      "Gather(params: Tparams, indices: Tindices) -> (output: Tparams) "
      "{validate_indices: bool = true; Tparams: type; Tindices: type in [int32,int64]}",
      {"Picks rows by index.", GatherShape, GatherGradient});
  plugin.Op(
      "GatherV2(params: Tparams, indices: Tindices, axis: Taxis) -> (output: Tparams) "
      "{batch_dims: int = 0; Tparams: type; Tindices: type in [int16,int32,int64]; "
      "Taxis: type in [int32,int64]}",
      {"Picks slices along an axis by index, apart for each batch.", GatherV2Shape,
       GatherV2Gradient});
  plugin.Op(
      "ResourceGather(resource: resource, indices: Tindices) -> (output: dtype) "
      "{batch_dims: int = 0; validate_indices: bool = true; dtype: type; "
      "Tindices: type in [int32,int64]}",
      {"Picks rows of a variable by index.", ResourceGatherShape, ResourceGatherGradient,
       OD_OP_STATEFUL});
  plugin.Op("DynamicStitch(indices: N*int32, data: N*T) -> (merged: T) {N: int >= 1; T: type}",
            {"Puts rows at their indices; of two for one index, the later stays.",
             DynamicStitchShape, DynamicStitchGradient});
  plugin.Op(
      "ParallelDynamicStitch(indices: N*int32, data: N*T) -> (merged: T) {N: int >= 1; T: type}",
      {"The same as DynamicStitch.", DynamicStitchShape, DynamicStitchGradient});
  plugin.Op(
      "Unique(x: T) -> (y: T, idx: out_idx) {T: type; out_idx: type in [int32,int64] = int32}",
      {"The distinct elements in order of appearance, and each element's place among them.",
       UniqueShape});

  plugin.Op(
      "UnsortedSegmentSum(data: T, segment_ids: Tindices, num_segments: Tnumsegments) "
      "-> (output: T) "
      "{T: type in [numeric]; Tindices: type in [int16,int32,int64]; "
      "Tnumsegments: type in [int32,int64] = int32}",
      {"Adds up the rows that share a segment id, and drops those with a negative one.",
       UnsortedSegmentSumShape, UnsortedSegmentSumGradient});
  plugin.Op(
      "SparseSegmentSum(data: T, indices: Tidx, segment_ids: Tsegmentids) -> (output: T) "
      "{T: type in [real]; Tidx: type in [int32,int64] = int32; "
      "Tsegmentids: type in [int32,int64] = int32; sparse_gradient: bool = false}",
      {"Picks rows by index, and adds up those that share a sorted segment id.", SparseSegmentShape,
       SparseSegmentGradient});
  plugin.Op(
      "SparseSegmentSumGrad(grad: T, indices: Tidx, segment_ids: Tsegmentids, "
      "output_dim0: int32) -> (output: T) "
      "{T: type in [floats]; Tidx: type in [int32,int64] = int32; "
      "Tsegmentids: type in [int32,int64] = int32}",
      {"The gradient of SparseSegmentSum.", SparseSegmentShape, SparseSegmentGradGradient});
  plugin.Op(
      "SparseSegmentMean(data: T, indices: Tidx, segment_ids: Tsegmentids) -> (output: T) "
      "{T: type in [floats]; Tidx: type in [int32,int64] = int32; "
      "Tsegmentids: type in [int32,int64] = int32; sparse_gradient: bool = false}",
      {"Picks rows by index, and averages those that share a sorted segment id.",
       SparseSegmentShape, SparseSegmentGradient});
  plugin.Op(
      "SparseSegmentMeanGrad(grad: T, indices: Tidx, segment_ids: Tsegmentids, "
      "output_dim0: int32) -> (output: T) "
      "{T: type in [floats]; Tidx: type in [int32,int64] = int32; "
      "Tsegmentids: type in [int32,int64] = int32}",
      {"The gradient of SparseSegmentMean.", SparseSegmentShape, SparseSegmentGradGradient});
  plugin.Op(
      "SparseSegmentSqrtN(data: T, indices: Tidx, segment_ids: Tsegmentids) -> (output: T) "
      "{T: type in [floats]; Tidx: type in [int32,int64] = int32; "
      "Tsegmentids: type in [int32,int64] = int32; sparse_gradient: bool = false}",
      {"SparseSegmentSum, divided by the square root of each segment's size.", SparseSegmentShape,
       SparseSegmentGradient});
  plugin.Op(
      "SparseSegmentSqrtNGrad(grad: T, indices: Tidx, segment_ids: Tsegmentids, "
      "output_dim0: int32) -> (output: T) "
      "{T: type in [floats]; Tidx: type in [int32,int64] = int32; "
      "Tsegmentids: type in [int32,int64] = int32}",
      {"The gradient of SparseSegmentSqrtN.", SparseSegmentShape, SparseSegmentGradGradient});
}

}  // namespace std_ops
