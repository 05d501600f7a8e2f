// Reductions and scans along axes.
#include "definitions.h"

namespace std_ops {
namespace {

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

void NormGradient(Gradient& g) { g.Set(0, g.x() * Align(g, g.dy() / g.y())); }

// Elements that tie share the gradient.
void MaxOrMinGradient(Gradient& g) {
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

void L2LossGradient(Gradient& g) { g.Set(0, g.x() * g.dy()); }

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

// A running sum in the other direction: what each element's gradient collects.
Value Collect(const Gradient& g, const char* op, Value x) {
  return Apply(op, {x, g.x(1)},
               {{"exclusive", g.Bool("exclusive")}, {"reverse", !g.Bool("reverse")}});
}

void CumsumGradient(Gradient& g) { g.Set(0, Collect(g, "Cumsum", g.dy())); }

// Only a product with no other zero depends on an element. So the first zero counts as 1 in the
// products that make its own gradient.
void CumprodGradient(Gradient& g) {
  const Value is_zero = Apply("Equal", {g.x(), Scalar(g.x(), 0)});
  const Value zeros = Cast(is_zero, OD_INT32);
  const Value seen = Apply("Cumsum", {zeros, g.x(1)}, g.Copy({"reverse"}));
  const Value is_first = Apply("Equal", {seen * zeros, Index(zeros, 1)});
  const Value patched = Apply("Cumprod", {Select(is_first, Scalar(g.x(), 1), g.x()), g.x(1)},
                              g.Copy({"exclusive", "reverse"}));
  const Value others = Apply("DivNoNan", {Collect(g, "Cumsum", g.dy() * Conj(g.y())), Conj(g.x())});
  g.Set(0, Select(is_first, Collect(g, "Cumsum", g.dy() * Conj(patched)), others));
}

// In logarithms, apart for the gradient's two signs.
void LogSumExpGradient(Gradient& g) {
  const auto part = [&](Value dy) {
    const Value logs = Select(Apply("Greater", {dy, Scalar(dy, 0)}), Apply("Log", {dy}) - g.y(),
                              Scalar(dy, -std::numeric_limits<double>::infinity()));
    return Apply("Exp", {Collect(g, "CumulativeLogsumexp", logs) + g.x()});
  };
  g.Set(0, part(g.dy()) - part(-g.dy()));
}

}  // namespace

void RegisterReductions(od::Plugin& plugin) {
  const auto reduce = [&](const char* name, const char* types, const char* summary,
                          void (*gradient)(Gradient&)) {
    plugin.Op(
        od::Text(name,
                 "(input: T, reduction_indices: Tidx) -> (output: T) {keep_dims: bool = false; ",
                 "T: type in [", types, "]; Tidx: type in [int32,int64] = int32}"),
        {summary, ReductionShape, gradient});
  };
  reduce("EuclideanNorm", "numeric", "The root of the sum of squared magnitudes along some axes.",
         NormGradient);
  reduce("Max", "real,quantized", "The largest element along some axes.", MaxOrMinGradient);
  reduce("Mean", "numeric", "The average along some axes.", MeanGradient);
  reduce("Min", "real,quantized", "The smallest element along some axes.", MaxOrMinGradient);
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
  plugin.Op("L2Loss(t: T) -> (output: T) {T: type in [floats]}",
            {"Half the sum of the squares of all elements.", ScalarShape, L2LossGradient});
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
  plugin.Op(
      "Cumprod(x: T, axis: Tidx) -> (out: T) {exclusive: bool = false; reverse: bool = false; "
      "T: type in [numeric]; Tidx: type in [int32,int64] = int32}",
      {"The running product along an axis.", SameShape, CumprodGradient});
  plugin.Op(
      "CumulativeLogsumexp(x: T, axis: Tidx) -> (out: T) {exclusive: bool = false; "
      "reverse: bool = false; T: type in [floats]; Tidx: type in [int32,int64] = int32}",
      {"The logarithm of the running sum of exponentials.", SameShape, LogSumExpGradient});
}

}  // namespace std_ops
