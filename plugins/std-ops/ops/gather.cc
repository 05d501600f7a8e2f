// Picking slices by index, and dealing rows out and together again.
#include "definitions.h"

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

void GatherNdShape(Inference& node) {
  const Shape params = WithRankAtLeast(VariableShape(node.input(0)), 1, "params");
  const Shape indices = WithRankAtLeast(node.shape(1), 1, "indices");
  if (!params.has_rank() || !indices.has_rank() || indices.dims().back() == kUnknown) return;
  od::Require(indices.dims().back() <= params.rank(), "indices of shape ", Show(indices),
              " are too long for params of shape ", Show(params));
  node.Set(0, Join(Part(indices, 0, indices.rank() - 1), From(params, indices.dims().back())));
}

void GatherNdGradient(Gradient& g) {
  g.Set(0, ScatterNd(g, g.x(1), g.dy(), ShapeOf(g.x(), OD_INT64)));
}

void PartitionShapes(Inference& node) {
  if (!node.shape(1).has_rank()) return;
  const int rank = node.shape(1).rank();
  const Shape part = Join({kUnknown}, From(WithRankAtLeast(node.shape(0), rank, "data"), rank));
  for (int i = 0; i < node.output_count(); ++i) node.Set(i, part);
}

void PartitionGradient(Gradient& g) {
  const int parts = g.output_count();
  const Value places =
      Apply("DynamicPartition", {ReshapeLike(Iota(SizeOf(g.x(1))), g.x(1)), g.x(1)},
            {{"num_partitions", parts}});
  std::vector<Value> inputs(2 * parts);
  for (int i = 0; i < parts; ++i) {
    inputs[i] = places.output(i);
    inputs[parts + i] = g.dy(i);
  }
  g.Set(0, ReshapeLike(Apply("DynamicStitch", inputs, {{"N", parts}}), g.x()));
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

}  // namespace

void RegisterGather(od::Plugin& plugin) {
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
  plugin.Op(
      "GatherNd(params: Tparams, indices: Tindices) -> (output: Tparams) {Tparams: type; "
      "Tindices: type in [int16,int32,int64]; bad_indices_policy: string = ''}",
      {"Picks slices by their coordinates along the first axes.", GatherNdShape, GatherNdGradient});
  plugin.Op(
      "ResourceGatherNd(resource: resource, indices: Tindices) -> (output: dtype) {dtype: type; "
      "Tindices: type in [int32,int64]}",
      {"GatherNd of a variable.", GatherNdShape, GatherNdGradient, OD_OP_STATEFUL});

  plugin.Op(
      "DynamicPartition(data: T, partitions: int32) -> (outputs: num_partitions*T) "
      "{num_partitions: int >= 1; T: type}",
      {"Deals rows out to the outputs that their partitions name.", PartitionShapes,
       PartitionGradient});
  plugin.Op("DynamicStitch(indices: N*int32, data: N*T) -> (merged: T) {N: int >= 1; T: type}",
            {"Puts rows at their indices; of two for one index, the later stays.",
             DynamicStitchShape, DynamicStitchGradient});
  plugin.Op(
      "ParallelDynamicStitch(indices: N*int32, data: N*T) -> (merged: T) {N: int >= 1; T: type}",
      {"The same as DynamicStitch.", DynamicStitchShape, DynamicStitchGradient});
}

}  // namespace std_ops
