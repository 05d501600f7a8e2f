// Cutting a block out of a tensor.
#include "common/strided_slice.h"
#include "definitions.h"

namespace std_ops {
namespace {

// The known values among `length` elements of the vector in input 0.
std::optional<Ints> SliceValues(const Inference& node, int64_t begin, int64_t stride,
                                int64_t length) {
  const std::optional<Ints> values = PartialValues(node.input(0));
  if (!values || begin < 0 || length < 0) return std::nullopt;
  if (stride == 1 && length > std::ssize(*values) - begin) return std::nullopt;
  Ints picked(length);
  for (int64_t i = 0; i < length; ++i) picked[i] = values->at(begin + i * stride);
  return picked;
}

// One entry of `begin` and `size` applied to an axis. Either may be kUnknownValue. A size that
// overruns the axis is left to the kernel, as in TensorFlow: it may sit in a branch never taken.
int64_t SliceLength(int64_t whole, int64_t begin, int64_t size) {
  const int64_t from = begin == kUnknownValue ? 0 : begin;
  const int64_t least = size == kUnknownValue || size == -1 ? 0 : size;
  od::Require(from >= 0 && least >= 0, "a slice cannot begin at ", from, " with size ", least);
  if (size != -1) return size == kUnknownValue ? kUnknown : size;
  if (whole == kUnknown || begin == kUnknownValue) return kUnknown;
  od::Require(begin <= whole, "a slice from ", begin, " does not fit an axis of size ", whole);
  return whole - begin;
}

void SliceShape(Inference& node) {
  const Shape input = node.shape(0);
  const int64_t entries = MergeSizes(Length(node.shape(1), "begin"), Length(node.shape(2), "size"),
                                     "the lengths of begin and size");
  const int64_t rank =
      MergeSizes(input.rank(), entries, "the input's rank and the length of begin");
  const std::optional<Ints> begin = PartialValues(node.input(1));
  const std::optional<Ints> size = PartialValues(node.input(2));
  if (!input.has_rank() && !begin && !size) return;
  Ints dims(rank);
  for (int axis = 0; axis < rank; ++axis) {
    dims[axis] = SliceLength(input.dim(axis), begin ? begin->at(axis) : kUnknownValue,
                             size ? size->at(axis) : kUnknownValue);
  }
  SetWithValues(node, 0, dims,
                rank == 1 && begin ? SliceValues(node, begin->at(0), 1, dims[0]) : std::nullopt);
}

void SliceGradient(Gradient& g) {
  const Value before = g.x(1);
  const Value after = ShapeOf(g.x(), before.dtype()) - ShapeOf(g.y(), before.dtype()) - before;
  g.Set(0, ReshapeLike(Apply("Pad", {g.dy(), Pack({before, after}, 1)}), g.x()));
}

void DynamicSliceShape(Inference& node) {
  const int64_t entries = MergeSizes(Length(node.shape(1), "start_indices"),
                                     Length(node.shape(2), "size_indices"), "the lengths of both");
  const int64_t rank =
      MergeSizes(node.shape(0).rank(), entries, "the input's rank and their length");
  const std::optional<Ints> sizes = PartialValues(node.input(2));
  if (!node.shape(0).has_rank() && !sizes) return;
  Ints dims = sizes.value_or(Ints(rank, kUnknownValue));
  for (int64_t& size : dims) {
    od::Require(size >= 0 || size == kUnknownValue, "size_indices must not be negative");
    if (size == kUnknownValue) size = kUnknown;
  }
  node.Set(0, dims);
}

void StridedSliceShape(Inference& node) {
  const common::SliceMasks masks(node);
  WithRank(MergeInputs(node, 1, 4), 1, "begin");
  const Shape input = node.shape(0);
  const std::optional<Ints> begin = PartialValues(node.input(1));
  const std::optional<Ints> end = PartialValues(node.input(2));
  const std::optional<Ints> strides = PartialValues(node.input(3));
  if (!input.has_rank() || !begin || !end || !strides) return;
  const common::SliceGeometry slice = masks.Resolve(input.dims(), *begin, *end, *strides);
  std::optional<Ints> values;
  if (input.rank() == 1)
    values = SliceValues(node, slice.begin[0], slice.stride[0], slice.length[0]);
  SetWithValues(node, 0, Ints(slice.shape.begin(), slice.shape.end()), values);
}

void StridedSliceGradient(Gradient& g) {
  const od_dtype index = g.Type("Index") == OD_INT64 ? OD_INT64 : OD_INT32;
  g.Set(0, Apply("StridedSliceGrad",
                 {ShapeOf(g.x(), index), Cast(g.x(1), index), Cast(g.x(2), index),
                  Cast(g.x(3), index), g.dy()},
                 SliceMasks(g)));
}

void StridedSliceGradGradient(Gradient& g) {
  if (g.wants(4)) g.Set(4, Apply("StridedSlice", {g.dy(), g.x(1), g.x(2), g.x(3)}, SliceMasks(g)));
}

}  // namespace

void RegisterSlicing(od::Plugin& plugin) {
  plugin.Op(
      "Slice(input: T, begin: Index, size: Index) -> (output: T) "
      "{T: type; Index: type in [int32,int64]}",
      {"The block at begin with the given sizes, where -1 reaches the end.", SliceShape,
       SliceGradient});
  plugin.Op(
      "XlaDynamicSlice(input: T, start_indices: Tindices, size_indices: Tindices) -> (output: T) "
      "{T: type; Tindices: type in [int32,int64]}",
      {"A block of the given sizes, whose start is moved as far as it takes to fit.",
       DynamicSliceShape});
  plugin.Op(
      "XlaDynamicUpdateSlice(input: T, update: T, indices: Tindices) -> (output: T) "
      "{T: type; Tindices: type in [int32,int64]}",
      {"Overwrites a block, whose start is moved as far as it takes to fit.", SameShape});
  plugin.Op(
      "StridedSlice(input: T, begin: Index, end: Index, strides: Index) -> (output: T) "
      "{T: type; Index: type in [int16,int32,int64]; begin_mask: int = 0; end_mask: int = 0; "
      "ellipsis_mask: int = 0; new_axis_mask: int = 0; shrink_axis_mask: int = 0}",
      {"Indexes a tensor as Python does, with steps, new axes and an ellipsis.", StridedSliceShape,
       StridedSliceGradient});
  plugin.Op(
      "StridedSliceGrad(shape: Index, begin: Index, end: Index, strides: Index, dy: T) "
      "-> (output: T) "
      "{T: type; Index: type in [int32,int64]; begin_mask: int = 0; end_mask: int = 0; "
      "ellipsis_mask: int = 0; new_axis_mask: int = 0; shrink_axis_mask: int = 0}",
      {"Puts dy where StridedSlice would take it from, among zeros.", ShapeFromInput<0>,
       StridedSliceGradGradient});
}

}  // namespace std_ops
