#include "expressions.h"

#include <algorithm>

namespace std_ops {
namespace {

template <class T>
Value Constant(Value like, std::vector<T> values, const Ints& dims) {
  const od_tensor tensor{.struct_size = sizeof(od_tensor),
                         .data = values.data(),
                         .dims = dims.data(),
                         .count = std::ssize(values),
                         .rank = static_cast<int32_t>(dims.size()),
                         .dtype = od::kDType<T>};
  return od::AddNode(like.builder(), "Const", {},
                     {{"value", od::Tensor(&tensor)}, {"dtype", od::TypeValue{tensor.dtype}}});
}

template <class T>
Value ScalarOf(Value like, double value) {
  return Constant<T>(like, {static_cast<T>(value)}, {});
}

Value IndexTensor(Value like, const Ints& values, const Ints& dims, od_dtype dtype) {
  if (dtype == OD_INT64) return Constant(like, values, dims);
  const auto fits = [](int64_t value) { return std::in_range<int32_t>(value); };
  od::Require(std::ranges::all_of(values, fits), "the gradient needs ", od::Dims(values),
              " as int32, which is too narrow");
  return Cast(Constant(like, std::vector<int32_t>(values.begin(), values.end()), dims), dtype);
}

// The last `kept` axes of `x` and `other` take no part in the broadcast.
Value UnbroadcastLeading(Value gradient, Value x, Value other, int kept) {
  if (x.edge().node == other.edge().node && x.edge().index == other.edge().index) return gradient;
  const Value shape = ShapeOf(x);
  const auto trim = [&](Value sizes) {
    return kept == 0 ? sizes : Subvector(sizes, Index(x, 0), Index(x, -kept));
  };
  const Value axes = Apply("BroadcastGradientArgs", {trim(shape), trim(ShapeOf(other))});
  return Reshape(Apply("Sum", {gradient, axes}), shape);
}

}  // namespace

Value Apply(const char* op, std::initializer_list<Value> inputs) { return Apply(op, inputs, {}); }

Value Apply(const char* op, const std::vector<Value>& inputs, const std::vector<od::Attr>& attrs) {
  return od::AddNode(inputs.at(0).builder(), op, inputs, attrs);
}

Value Scalar(Value like, double value) {
  switch (like.dtype()) {
    case OD_FLOAT32: return ScalarOf<float>(like, value);
    case OD_INT32: return ScalarOf<int32_t>(like, value);
    case OD_INT64: return ScalarOf<int64_t>(like, value);
    default: return Cast(ScalarOf<double>(like, value), like.dtype());
  }
}

Value Index(Value like, int64_t value, od_dtype dtype) {
  return IndexTensor(like, {value}, {}, dtype);
}

Value Indices(Value like, const Ints& values, od_dtype dtype) {
  return IndexTensor(like, values, {std::ssize(values)}, dtype);
}

Value operator-(Value x) { return Apply("Neg", {x}); }
Value operator+(Value x, Value y) { return Apply("AddV2", {x, y}); }
Value operator-(Value x, Value y) { return Apply("Sub", {x, y}); }
Value operator*(Value x, Value y) { return Apply("Mul", {x, y}); }
Value operator/(Value x, Value y) { return Apply("RealDiv", {x, y}); }

bool IsFloat(od_dtype dtype) {
  return dtype == OD_FLOAT32 || dtype == OD_FLOAT64 || dtype == OD_FLOAT16 || dtype == OD_BFLOAT16;
}

bool IsComplex(od_dtype dtype) { return dtype == OD_COMPLEX64 || dtype == OD_COMPLEX128; }

Value Conj(Value x) { return IsComplex(x.dtype()) ? Apply("Conj", {x}) : x; }

Value Cast(Value x, od_dtype dtype) {
  return x.dtype() == dtype ? x : Apply("Cast", {x}, {{"DstT", od::TypeValue{dtype}}});
}

Value ZerosLike(Value x) { return Apply("ZerosLike", {x}); }

Value Square(Value x) { return Apply("Square", {x}); }

Value Select(Value condition, Value if_true, Value if_false) {
  return Apply("SelectV2", {condition, if_true, if_false});
}

Value Mask(Value condition, Value x) { return Select(condition, x, Scalar(x, 0)); }

Value ShapeOf(Value x, od_dtype dtype) {
  const char* op = x.dtype() == OD_RESOURCE ? "VariableShape" : "Shape";
  return Apply(op, {x}, {{"out_type", od::TypeValue{dtype}}});
}

Value RankOf(Value x) { return Apply("Rank", {x}); }

Value SizeOf(Value x, od_dtype dtype) {
  return Apply("Size", {x}, {{"out_type", od::TypeValue{dtype}}});
}

Value RowsOf(Value x, od_dtype dtype) { return Apply("Gather", {ShapeOf(x, dtype), Index(x, 0)}); }

Value Subvector(Value vector, Value begin, Value end) {
  return Apply("StridedSlice", {vector, Pack({begin}), Pack({end}), Indices(vector, {1})});
}

Value Iota(Value limit) { return Apply("Range", {Scalar(limit, 0), limit, Scalar(limit, 1)}); }

Value AxisFromFront(Value axis, Value x) {
  return Apply("FloorMod", {Reshape(Cast(axis, OD_INT32), Indices(x, {})), RankOf(x)});
}

Value GatherLast(Value x, Value indices) { return Apply("GatherV2", {x, indices, Index(x, -1)}); }

Value Reshape(Value x, Value shape) { return Apply("Reshape", {x, shape}); }

Value ReshapeLike(Value x, Value like) { return Reshape(x, ShapeOf(like)); }

Value ExpandDims(Value x, int64_t axis) { return Apply("ExpandDims", {x, Index(x, axis)}); }

Value Pack(const std::vector<Value>& values, int axis) {
  return Apply("Pack", values, {{"axis", axis}});
}

Value Concat(std::vector<Value> values, Value axis) {
  if (values.size() == 1) return values[0];
  values.push_back(axis);
  return Apply("ConcatV2", values, {});
}

Value GatherOrZero(Value rows, Value indices) {
  const Value first_axis = Index(rows, 0);
  const Value row_shape = Subvector(ShapeOf(rows), Index(rows, 1), RankOf(rows));
  const Value zeros =
      Apply("Fill", {Concat({Indices(rows, {1}), row_shape}, first_axis), Scalar(rows, 0)});
  const Value shifted = Cast(indices, OD_INT64) + 1;
  return Apply("Gather", {Concat({zeros, rows}, first_axis),
                          Apply("Maximum", {shifted, Scalar(shifted, 0)})});
}

Value GatherNd(const Gradient& g, Value params, Value indices) {
  return Apply("GatherNd", {params, indices}, g.Copy({"bad_indices_policy"}));
}

Value ScatterNd(const Gradient& g, Value indices, Value updates, Value shape) {
  return Apply("ScatterNd", {Cast(indices, OD_INT64), updates, shape},
               g.Copy({"bad_indices_policy"}));
}

std::vector<od::Attr> SliceMasks(const Gradient& g) {
  return g.Copy({"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"});
}

Value Sum(Value x, const Ints& axes, bool keep_dims) {
  if (axes.empty()) return x;
  return Apply("Sum", {x, Indices(x, axes)}, {{"keep_dims", keep_dims}});
}

Value SumAll(Value x) { return Apply("Sum", {x, Iota(RankOf(x))}); }

Value Unbroadcast(Value gradient, Value x, Value other) {
  return UnbroadcastLeading(gradient, x, other, 0);
}

Value UnbroadcastBatch(Value gradient, Value x, Value other) {
  return UnbroadcastLeading(gradient, x, other, 2);
}

void NoGradient(Gradient& /*g*/) {}

void IdentityGradient(Gradient& g) {
  for (int i = 0; i < g.output_count(); ++i) {
    if (g.has_dy(i)) g.Set(i, g.dy(i));
  }
}

void ReshapeGradient(Gradient& g) { g.Set(0, ReshapeLike(g.dy(), g.x())); }

void SelfGradient(Gradient& g) {
  std::vector<Value> inputs = {g.dy()};
  for (int i = 1; i < g.input_count(); ++i) inputs.push_back(g.x(i));
  g.Set(0, Apply(std::string(g.op()).c_str(), inputs, g.Copy({"seq_dim", "batch_dim"})));
}

}  // namespace std_ops
