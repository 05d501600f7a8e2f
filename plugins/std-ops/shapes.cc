#include "shapes.h"

#include <algorithm>

#include <opdock/plugin/broadcast.hpp>

namespace std_ops {
namespace {

// Sizes, axes and paddings are short. Longer tensors are data, which inference does not follow.
constexpr int64_t kMaxValues = 256;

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

}  // namespace

std::string Show(const Shape& shape) {
  if (!shape.has_rank()) return "of unknown rank";
  std::string text;
  for (const int64_t size : shape.dims()) {
    text += od::Text(text.empty() ? "" : ",", size == kUnknown ? "?" : od::Text(size));
  }
  return od::Text("[", text, "]");
}

int64_t AddSizes(int64_t a, int64_t b) {
  if (a == kUnknown || b == kUnknown) return kUnknown;
  int64_t sum = 0;
  od::Require(!__builtin_add_overflow(a, b, &sum), "the size ", a, " + ", b, " is too large");
  return sum;
}

int64_t SubtractSizes(int64_t size, int64_t margin) {
  if (size == kUnknown || margin == kUnknown) return kUnknown;
  od::Require(margin <= size, "margins of ", margin, " exceed the size ", size);
  return size - margin;
}

int64_t MultiplySizes(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  if (a == kUnknown || b == kUnknown) return kUnknown;
  int64_t product = 0;
  od::Require(!__builtin_mul_overflow(a, b, &product), "the size ", a, " * ", b, " is too large");
  return product;
}

int64_t ElementCount(const Shape& shape) {
  if (!shape.has_rank()) return kUnknown;
  int64_t count = 1;
  for (const int64_t size : shape.dims()) count = MultiplySizes(count, size);
  return count;
}

int64_t MergeSizes(int64_t a, int64_t b, std::string_view what) {
  od::Require(a == b || a == kUnknown || b == kUnknown, what, " must be equal, but are ", a,
              " and ", b);
  return a == kUnknown ? b : a;
}

Shape Merge(const Shape& a, const Shape& b, std::string_view what) {
  if (!a.has_rank()) return b;
  if (!b.has_rank()) return a;
  const auto agree = [](int64_t x, int64_t y) { return x == y || x == kUnknown || y == kUnknown; };
  if (!std::ranges::equal(a.dims(), b.dims(), agree)) {
    od::Fail(OD_INVALID_ARGUMENT, what, " must have the same shape, but have ", Show(a), " and ",
             Show(b));
  }
  Ints dims = a.dims();
  for (int axis = 0; axis < a.rank(); ++axis) dims[axis] = std::max(dims[axis], b.dim(axis));
  return dims;
}

Shape MergeInputs(const Inference& node, int begin, int end) {
  Shape merged;
  for (int i = begin; i < end; ++i) merged = Merge(merged, node.shape(i), "the inputs");
  return merged;
}

Shape Broadcast(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return {};
  const od::DimVector dims = od::BroadcastDims(a.dims(), b.dims());
  return Ints(dims.begin(), dims.end());
}

Shape WithRank(const Shape& shape, int64_t rank, std::string_view what) {
  if (!shape.has_rank()) return Shape::OfRank(rank);
  if (shape.rank() == rank) return shape;
  od::Fail(OD_INVALID_ARGUMENT, what, " must have rank ", rank, ", but has shape ", Show(shape));
}

Shape WithRankAtLeast(const Shape& shape, int64_t rank, std::string_view what) {
  if (!shape.has_rank() || shape.rank() >= rank) return shape;
  od::Fail(OD_INVALID_ARGUMENT, what, " must have rank ", rank, " or more, but has shape ",
           Show(shape));
}

void RequireScalar(const Shape& shape, std::string_view what) { WithRank(shape, 0, what); }

int64_t Length(const Shape& shape, std::string_view what) {
  return WithRank(shape, 1, what).dim(0);
}

int Axis(int64_t axis, int rank) {
  od::Require(axis >= -rank && axis < rank, "axis ", axis, " is out of range for rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Shape Part(const Shape& shape, int64_t begin, int64_t end) {
  if (!shape.has_rank()) return {};
  return Ints(shape.dims().begin() + begin, shape.dims().begin() + end);
}

Shape From(const Shape& shape, int64_t begin) { return Part(shape, begin, shape.rank()); }

Shape Join(const Shape& front, const Shape& back) {
  if (!front.has_rank() || !back.has_rank()) return {};
  Ints dims = front.dims();
  dims.insert(dims.end(), back.dims().begin(), back.dims().end());
  return dims;
}

Shape Replace(const Shape& shape, int axis, int64_t size) {
  Ints dims = shape.dims();
  dims.at(axis) = size;
  return dims;
}

Shape Insert(const Shape& shape, int axis, int64_t size) {
  return Join(Join(Part(shape, 0, axis), {size}), From(shape, axis));
}

Shape Remove(const Shape& shape, int axis) {
  return Join(Part(shape, 0, axis), From(shape, axis + 1));
}

Shape RowShape(const Shape& data, const Shape& indices, std::string_view what) {
  if (!data.has_rank() || !indices.has_rank()) return {};
  Merge(Part(data, 0, std::min(data.rank(), indices.rank())), indices,
        od::Text("the first axes of data and ", what));
  return From(data, indices.rank());
}

std::optional<Ints> PartialValues(od::Info info) {
  if (const auto values = info.values()) return Ints(values->begin(), values->end());
  const int64_t count = ElementCount(info.shape());
  if (count == kUnknown || count > kMaxValues) return std::nullopt;
  const od_dtype dtype = info.dtype();
  const bool is_index =
      dtype == OD_INT8 || dtype == OD_INT16 || dtype == OD_INT32 || dtype == OD_INT64;
  if (!is_index) return std::nullopt;
  const auto constant = info.constant();
  if (!constant) return Ints(count, kUnknownValue);
  const od::DimVector values = constant->Indices();
  return Ints(values.begin(), values.end());
}

std::optional<Ints> KnownValues(od::Info info) {
  std::optional<Ints> values = PartialValues(info);
  if (values && std::ranges::count(*values, kUnknownValue) > 0) return std::nullopt;
  return values;
}

std::optional<int64_t> KnownValue(od::Info info) {
  const std::optional<Ints> values = KnownValues(info);
  if (!values || values->size() != 1) return std::nullopt;
  return values->front();
}

int64_t SizeFromValue(od::Info info, std::string_view what) {
  RequireScalar(info.shape(), what);
  const std::optional<int64_t> size = KnownValue(info);
  od::Require(size.value_or(0) >= 0, what, " must not be negative, but is ", size.value_or(0));
  return size.value_or(kUnknown);
}

Shape ShapeFromValues(od::Info info, std::string_view what) {
  WithRank(info.shape(), 1, what);
  std::optional<Ints> sizes = PartialValues(info);
  if (!sizes) return {};
  for (int64_t& size : *sizes) {
    if (size == kUnknownValue) size = kUnknown;
    od::Require(size >= kUnknown, what, " holds the negative size ", size);
  }
  return *sizes;
}

Ints Margins(od::Info info, int64_t count) {
  Merge(info.shape(), {count, 2}, "the margins and a pair for each axis");
  const std::optional<Ints> values = KnownValues(info);
  Ints sums(count, kUnknown);
  for (int64_t i = 0; values && i < count; ++i) {
    od::Require((*values)[2 * i] >= 0 && (*values)[2 * i + 1] >= 0,
                "paddings and crops must not be negative");
    sums[i] = AddSizes((*values)[2 * i], (*values)[2 * i + 1]);
  }
  return sums;
}

void SetWithValues(const Inference& node, int output, const Shape& shape,
                   const std::optional<Ints>& values) {
  const auto is_known = [](int64_t value) { return value != kUnknownValue; };
  if (values && shape.is_known() && std::ssize(*values) == ElementCount(shape) &&
      std::ssize(*values) <= kMaxValues && std::ranges::any_of(*values, is_known)) {
    node.Set(output, shape, *values);
  } else {
    node.Set(output, shape);
  }
}

void SetSizes(const Inference& node, int output, const Shape& shape) {
  Ints sizes = shape.dims();
  std::ranges::replace(sizes, kUnknown, kUnknownValue);
  SetWithValues(node, output, {shape.rank()}, sizes);
}

Shape VariableShape(od::Info info) {
  if (info.is_ref() || info.dtype() != OD_RESOURCE) return info.shape();
  return info.held_dtype() == OD_NO_DTYPE ? Shape() : info.held_shape();
}

void ForwardShape(Inference& node) { node.Forward(0, 0); }

void ScalarShape(Inference& node) { node.Set(0, Shape::Scalar()); }

void MergedShape(Inference& node) { node.Set(0, MergeInputs(node, 0, node.input_count())); }

void BroadcastShape(Inference& node) {
  Shape shape = node.shape(0);
  for (int i = 1; i < node.input_count(); ++i) shape = Broadcast(shape, node.shape(i));
  node.Set(0, shape);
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

void SparseShapes(Inference& node) {
  node.Set(0, Shape::OfRank(2));
  node.Set(1, {kUnknown});
  node.Set(2, {kUnknown});
}

void SparseMatrixShapes(Inference& node) {
  node.Set(0, {kUnknown, 2});
  node.Set(1, {kUnknown});
  node.Set(2, {2});
}

}  // namespace std_ops
