// Reductions and scans along axes.
#include <algorithm>

#include "expressions.h"
#include "families.h"

namespace std_ops {
namespace {

// The reduced axes, counted from the front and in order, if they and the input's rank are known.
std::optional<Ints> ReducedAxes(const od::Node& node) {
  const Shape input = node.input(0).shape();
  std::optional<Ints> axes = KnownValues(node.input(1));
  if (!axes || !input.has_rank()) return std::nullopt;
  for (int64_t& axis : *axes) axis = Axis(axis, input.rank());
  std::ranges::sort(*axes);
  axes->erase(std::unique(axes->begin(), axes->end()), axes->end());
  return axes;
}

void ReductionShape(Inference& node) {
  od::Require(node.shape(1).rank() <= 1,
              "reduction_indices must be a scalar or a vector, but has shape ",
              Show(node.shape(1)));
  const bool keep_dims = node.Bool("keep_dims");
  Shape shape = node.shape(0);
  if (const std::optional<Ints> axes = ReducedAxes(node)) {
    for (auto axis = axes->rbegin(); axis != axes->rend(); ++axis) {
      shape = keep_dims ? Replace(shape, *axis, 1) : Remove(shape, *axis);
    }
    node.Set(0, shape);
  } else if (keep_dims && shape.has_rank()) {
    node.Set(0, Shape::OfRank(shape.rank()));
  }
}

// Makes `reduced`, which is shaped like the output, broadcast against the input.
Value Align(const Gradient& g, Value reduced) {
  if (g.Bool("keep_dims")) return reduced;
  const Value rank = RankOf(g.x());
  const Value axes = Apply("FloorMod", {Cast(g.x(1), OD_INT32), rank});
  return Reshape(
      reduced, Apply("DynamicStitch", {Iota(rank), axes, ShapeOf(g.x()), Apply("OnesLike", {axes})},
                     {{"N", 2}}));
}

// Repeats `reduced` along the reduced axes.
Value Spread(const Gradient& g, Value reduced) {
  return Apply("BroadcastTo", {Align(g, reduced), ShapeOf(g.x())});
}

Value ReduceKeepingDims(const Gradient& g, const char* op, Value x) {
  return Apply(op, {x, g.x(1)}, {{"keep_dims", true}});
}

// How many input elements go into each output element.
Value GroupSize(const Gradient& g) {
  const Value inputs = SizeOf(g.x(), OD_INT64);
  return Apply("FloorDiv",
               {inputs, Apply("Maximum", {SizeOf(g.y(), OD_INT64), Scalar(inputs, 1)})});
}

void SumGradient(Gradient& g) { g.Set(0, Spread(g, g.dy())); }

void MeanGradient(Gradient& g) {
  // A 16-bit float cannot hold a large count.
  const od_dtype dtype = g.Type("T");
  const od_dtype wide = dtype == OD_FLOAT16 || dtype == OD_BFLOAT16 ? OD_FLOAT32 : dtype;
  g.Set(0, Spread(g, Cast(Cast(g.dy(), wide) / Cast(GroupSize(g), wide), dtype)));
}

// Elements that tie share the gradient.
void ExtremumGradient(Gradient& g) {
  const Value chosen = Cast(Apply("Equal", {g.x(), Align(g, g.y())}), g.Type("T"));
  g.Set(0, chosen * (Align(g, g.dy()) / ReduceKeepingDims(g, "Sum", chosen)));
}

// The slope is the product of the other elements. Zeros are counted apart, so as not to divide by
// one.
void ProdGradient(Gradient& g) {
  const Value is_zero = Apply("Equal", {g.x(), Scalar(g.x(), 0)});
  const Value zeros = Cast(is_zero, OD_INT32);
  const Value other_zeros = ReduceKeepingDims(g, "Sum", zeros) - zeros;
  const auto others_are = [&](int count) {
    return Apply("Equal", {other_zeros, Index(zeros, count)});
  };
  const Value factors = Select(is_zero, Scalar(g.x(), 1), g.x());
  const Value rest = ReduceKeepingDims(g, "Prod", factors) / factors;
  // A lone other zero stays a factor, so that the slope has its derivative by it.
  const Value own = Mask(is_zero, g.x());
  const Value lone = ReduceKeepingDims(g, "Sum", own) - own;
  const Value slope = Select(others_are(0), rest, Mask(others_are(1), rest * lone));
  g.Set(0, Align(g, g.dy()) * Conj(slope));
}

void ArgShape(Inference& node) {
  RequireScalar(node.shape(1), "dimension");
  const Shape input = node.shape(0);
  if (!input.has_rank()) return;
  if (input.rank() <= 1) {
    ScalarShape(node);
  } else if (const auto axis = KnownValue(node.input(1))) {
    node.Set(0, Remove(input, Axis(*axis, input.rank())));
  } else {
    node.Set(0, Shape::OfRank(input.rank() - 1));
  }
}

void CumsumGradient(Gradient& g) {
  g.Set(0, Apply("Cumsum", {g.dy(), g.x(1)},
                 {{"exclusive", g.Bool("exclusive")}, {"reverse", !g.Bool("reverse")}}));
}

}  // namespace

void DefineReductions(od::Plugin& plugin) {
  const auto reduce = [&](const char* name, const char* types, const char* summary,
                          void (*gradient)(Gradient&)) {
    plugin.Op(
        od::Text(name,
                 "(input: T, reduction_indices: Tidx) -> (output: T) {keep_dims: bool = false; ",
                 "T: type in [", types, "]; Tidx: type in [int32,int64] = int32}"),
        {summary, ReductionShape, gradient});
  };
  plugin.Op(
      "ReduceJoin(inputs: string, reduction_indices: int32) -> (output: string) "
      "{keep_dims: bool = false; separator: string = ''}",
      {"Joins strings along some axes.", ReductionShape, NoGradient});
  reduce("Max", "real,quantized", "The largest element along some axes.", ExtremumGradient);
  reduce("Mean", "numeric", "The average along some axes.", MeanGradient);
  reduce("Min", "real,quantized", "The smallest element along some axes.", ExtremumGradient);
  reduce("Prod", "numeric", "The product along some axes.", ProdGradient);
  reduce("Sum", "numeric", "The sum along some axes.", SumGradient);

  plugin.Op(
      "All(input: bool, reduction_indices: Tidx) -> (output: bool) "
      "{keep_dims: bool = false; Tidx: type in [int32,int64] = int32}",
      {"Whether every element along some axes is true.", ReductionShape, NoGradient});
  plugin.Op(
      "Any(input: bool, reduction_indices: Tidx) -> (output: bool) "
      "{keep_dims: bool = false; Tidx: type in [int32,int64] = int32}",
      {"Whether some element along some axes is true.", ReductionShape, NoGradient});
  plugin.Op(
      "ArgMax(input: T, dimension: Tidx) -> (output: output_type) "
      "{T: type in [real,quantized,bool]; Tidx: type in [int16,int32,int64] = int32; "
      "output_type: type in [int16,uint16,int32,int64] = int64}",
      {"The position of the first largest element along an axis.", ArgShape, NoGradient});
  plugin.Op(
      "ArgMin(input: T, dimension: Tidx) -> (output: output_type) "
      "{T: type in [real,quantized,bool]; Tidx: type in [int32,int64] = int32; "
      "output_type: type in [int32,int64] = int64}",
      {"The position of the first smallest element along an axis.", ArgShape, NoGradient});
  plugin.Op(
      "Cumsum(x: T, axis: Tidx) -> (out: T) "
      "{exclusive: bool = false; reverse: bool = false; T: type in [numeric]; "
      "Tidx: type in [int32,int64] = int32}",
      {"The running sum along an axis.", SameShape, CumsumGradient});
}

}  // namespace std_ops
