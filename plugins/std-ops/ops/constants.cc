// Tensors that are fed, stored in the graph, or made from a few values.
#include <algorithm>
#include <cmath>

#include "definitions.h"

namespace std_ops {
namespace {

// Up to this GraphDef version, a placeholder's empty shape meant an unknown one.
constexpr int kLastVersionWithoutScalarPlaceholders = 21;

void PlaceholderShape(Inference& node) {
  const Shape shape = node.ShapeAttr("shape");
  if (shape.rank() != 0 || node.producer() > kLastVersionWithoutScalarPlaceholders)
    node.Set(0, shape);
}

// A feed may replace the default, so nothing that is known of the default holds for the output.
void PlaceholderWithDefaultShape(Inference& node) {
  Merge(node.shape(0), node.ShapeAttr("shape"), "the default and the placeholder");
  node.Set(0, node.ShapeAttr("shape"));
}

void FillShape(Inference& node) {
  RequireScalar(node.shape(1), "value");
  const Ints sizes = PartialValues(node.input(0)).value_or(Ints());
  od::Require(std::ranges::count(sizes, -1) == 0, "dims holds the negative size -1");
  node.Set(0, ShapeFromValues(node.input(0), "dims"));
}

void FillGradient(Gradient& g) {
  if (g.wants(1)) g.Set(1, SumAll(g.dy()));
}

void RequireDirection(bool rises, bool falls, bool step_up, bool step_down) {
  od::Require(step_up || step_down, "delta must not be 0");
  od::Require(step_up ? !falls : !rises, "delta leads away from limit");
}

int64_t IntegerRangeLength(const Inference& node) {
  const auto start = KnownValue(node.input(0));
  const auto limit = KnownValue(node.input(1));
  const auto delta = KnownValue(node.input(2));
  if (!start || !limit || !delta) return kUnknown;
  RequireDirection(*start < *limit, *limit < *start, 0 < *delta, *delta < 0);
  int64_t distance = 0;
  if (__builtin_sub_overflow(std::max(*start, *limit), std::min(*start, *limit), &distance))
    return kUnknown;
  return distance == 0 ? 0 : std::abs((distance - 1) / *delta) + 1;
}

template <class T>
int64_t FloatRangeLength(const Inference& node) {
  std::array<T, 3> values{};
  for (int i = 0; i < 3; ++i) {
    const auto constant = node.input(i).constant();
    if (!constant) return kUnknown;
    values[i] = od::In<T>(*constant)[0];
  }
  const auto [start, limit, delta] = values;
  RequireDirection(start < limit, limit < start, 0 < delta, delta < 0);
  const T length = std::ceil(std::abs((limit - start) / delta));
  return length < static_cast<T>(INT64_MAX) ? static_cast<int64_t>(length) : kUnknown;
}

void RangeShape(Inference& node) {
  RequireScalar(node.shape(0), "start");
  RequireScalar(node.shape(1), "limit");
  RequireScalar(node.shape(2), "delta");
  switch (node.Type("Tidx")) {
    case OD_FLOAT32: node.Set(0, {FloatRangeLength<float>(node)}); return;
    case OD_FLOAT64: node.Set(0, {FloatRangeLength<double>(node)}); return;
    default: break;
  }
  // A range as short as a list of axes is often used as one.
  constexpr int64_t kMaxAxes = 32;
  const int64_t length = IntegerRangeLength(node);
  Ints values;
  for (int64_t i = 0; length <= kMaxAxes && i < length; ++i) {
    values.push_back(*KnownValue(node.input(0)) + i * *KnownValue(node.input(2)));
  }
  SetWithValues(node, 0, {length}, values);
}

void LinSpaceShape(Inference& node) { node.Set(0, {SizeFromValue(node.input(2), "num")}); }

void OneHotShape(Inference& node) {
  const int64_t depth = SizeFromValue(node.input(1), "depth");
  const int64_t axis = node.Int("axis");
  od::Require(axis >= -1, "axis must be -1 or more, but is ", axis);
  const Shape indices = node.shape(0);
  if (indices.has_rank()) node.Set(0, Insert(indices, Axis(axis, indices.rank() + 1), depth));
}

void OneHotGradient(Gradient& g) {
  for (const int input : {2, 3}) {
    if (!g.wants(input)) continue;
    const Value on = Scalar(g.dy(), input == 2 ? 1 : 0);
    const Value off = Scalar(g.dy(), input == 2 ? 0 : 1);
    g.Set(input, SumAll(g.dy() * Apply("OneHot", {g.x(0), g.x(1), on, off}, g.Copy({"axis"}))));
  }
}

}  // namespace

void RegisterConstants(od::Plugin& plugin) {
  plugin.Op("Const() -> (output: dtype) {value: tensor; dtype: type}",
            {"A tensor that is stored in the graph.", nullptr, NoGradient});
  plugin.Op("Placeholder() -> (output: dtype) {dtype: type; shape: shape = ?}",
            {"A tensor that a run must feed.", PlaceholderShape, NoGradient});
  plugin.Op("PlaceholderWithDefault(input: dtype) -> (output: dtype) {dtype: type; shape: shape}",
            {"A tensor that a run may feed, and that is otherwise its input.",
             PlaceholderWithDefaultShape, IdentityGradient, OD_OP_FORWARDS});

  plugin.Op(
      "Fill(dims: index_type, value: T) -> (output: T) "
      "{T: type; index_type: type in [int32,int64] = int32}",
      {"A tensor of the given shape with one value throughout.", FillShape, FillGradient});
  plugin.Op("ZerosLike(x: T) -> (y: T) {T: type}",
            {"Zeros in the shape and dtype of x.", SameShape, NoGradient});
  plugin.Op("OnesLike(x: T) -> (y: T) {T: type in [real,complex,bool]}",
            {"Ones in the shape and dtype of x.", SameShape, NoGradient});
  plugin.Op("Empty(shape: int32) -> (output: dtype) {dtype: type; init: bool = false}",
            {"A tensor of zeros, whatever init says.", ShapeFromInput<0>, NoGradient});
  plugin.Op(
      "Range(start: Tidx, limit: Tidx, delta: Tidx) -> (output: Tidx) "
      "{Tidx: type in [floats,signed,uint16,uint32] = int32}",
      {"Counts from start in steps of delta, and stops short of limit.", RangeShape, NoGradient});
  plugin.Op(
      "LinSpace(start: T, stop: T, num: Tidx) -> (output: T) {T: type in [floats]; "
      "Tidx: type in [int32,int64] = int32}",
      {"Evenly spaced numbers from start to stop.", LinSpaceShape, NoGradient});
  plugin.Op(
      "OneHot(indices: TI, depth: int32, on_value: T, off_value: T) -> (output: T) "
      "{axis: int = -1; T: type; TI: type in [uint8,int8,int32,int64] = int64}",
      {"Adds an axis that holds on_value at each index and off_value elsewhere.", OneHotShape,
       OneHotGradient});
}

}  // namespace std_ops
