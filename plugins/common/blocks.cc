#include "common/blocks.h"

namespace common {

Layout Within(od::Dims dims, od::Dims begin, od::Dims steps) {
  Layout layout{.strides = DenseStrides(dims)};
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    layout.first += begin[axis] * layout.strides[axis];
    if (!steps.empty()) layout.strides[axis] *= steps[axis];
  }
  return layout;
}

Excerpt ExcerptOfSlice(od::Tensor x, od::Tensor begin_input, od::Tensor size_input) {
  const od::DimVector begin = IndexVector(begin_input, "begin", x.rank());
  const od::DimVector size = IndexVector(size_input, "size", x.rank());
  od::DimVector dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t room = x.dim(axis) - begin[axis];
    od::Require(begin[axis] >= 0 && room >= 0 && size[axis] >= -1 && size[axis] <= room,
                "a slice of size ", size, " at ", begin, " does not fit in shape ", x.dims());
    dims.push_back(size[axis] == -1 ? room : size[axis]);
  }
  return {Within(x.dims(), begin), dims, dims};
}

// Each axis is seen as [copies, size].
Excerpt ExcerptOfTile(od::Tensor x, od::Tensor multiples) {
  const od::DimVector copies = IndexVector(multiples, "multiples", x.rank());
  const od::DimVector strides = DenseStrides(x.dims());
  Excerpt tiles;
  for (int axis = 0; axis < x.rank(); ++axis) {
    od::Require(copies[axis] >= 0, "multiples ", copies, " must not be negative");
    tiles.result.push_back(CheckedMultiply(copies[axis], x.dim(axis)));
    tiles.box.append(std::array{copies[axis], x.dim(axis)});
    tiles.from.strides.append(std::array<int64_t, 2>{0, strides[axis]});
  }
  return tiles;
}

PaddedShape::PaddedShape(const od::Call& call) {
  const od::Tensor x = call.input(0);
  const od::Tensor paddings = call.input(1);
  RequireDims(paddings, std::array<int64_t, 2>{x.rank(), 2}, "paddings");
  if (call.input_count() > 2) call.input(2).RequireRank(0, "constant_values");
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t before = paddings.Index(2 * axis);
    const int64_t after = paddings.Index(2 * axis + 1);
    od::Require(before >= 0 && after >= 0, "the paddings of axis ", axis, ", ", before, " and ",
                after, ", must not be negative");
    begin.push_back(before);
    result.push_back(CheckedAdd(CheckedAdd(before, after), x.dim(axis)));
  }
}

Joint JointOfConcat(const od::Call& call, bool axis_comes_first) {
  const int count = call.input_count() - 1;
  const int first = axis_comes_first ? 1 : 0;
  const od::Tensor axis_input = call.input(axis_comes_first ? 0 : count);
  const int axis = Axis(OneIndex(axis_input, "axis"), call.input(first).rank());
  od::DimVector dims(call.input(first).dims());
  int64_t total = 0;
  for (int i = 0; i < count; ++i) {
    const od::Tensor piece = call.input(first + i);
    if (piece.rank() > axis) dims[axis] = piece.dim(axis);
    od::Require(od::SameDims(piece.dims(), dims), "values[", i, "] has shape ", piece.dims(),
                ", which must match ", call.input(first).dims(), " on all axes but ", axis);
    total = CheckedAdd(total, dims[axis]);
  }
  dims[axis] = total;
  return {first, count, axis, dims};
}

Joint JointOfPack(const od::Call& call, int64_t axis) {
  const od::Dims each = call.input(0).dims();
  Joint joint{0, call.input_count(), Axis(axis, call.input(0).rank() + 1)};
  for (int i = 1; i < joint.count; ++i) RequireDims(call.input(i), each, "each value");
  joint.result = each.first(joint.axis);
  joint.result.push_back(joint.count);
  joint.result.append(each.subspan(joint.axis));
  return joint;
}

Cut Cut::OfSplit(const od::Call& call) {
  const od::Tensor value = call.input(1);
  Cut cut(value, Axis(OneIndex(call.input(0), "split_dim"), value.rank(), "split_dim"));
  od::Require(value.dim(cut.axis_) % call.output_count() == 0, "axis ", cut.axis_, " of shape ",
              value.dims(), " does not divide into ", call.output_count(), " equal parts");
  cut.dims_[cut.axis_] /= call.output_count();
  return cut;
}

Cut Cut::OfSplitV(const od::Call& call) {
  const od::Tensor value = call.input(0);
  Cut cut(value, Axis(OneIndex(call.input(2), "split_dim"), value.rank(), "split_dim"));
  od::DimVector& sizes = cut.sizes_ =
      IndexVector(call.input(1), "size_splits", call.output_count());
  int64_t rest = value.dim(cut.axis_);
  bool takes_rest = false;
  for (const int64_t size : sizes) {
    od::Require(size >= 0 || (size == -1 && !takes_rest), "size_splits ", sizes,
                " may hold one -1, and no other negative size");
    takes_rest = takes_rest || size == -1;
    if (size > 0) rest = CheckedAdd(rest, -size);
  }
  od::Require(takes_rest ? rest >= 0 : rest == 0, "size_splits ", sizes, " do not add up to ",
              value.dim(cut.axis_));
  std::ranges::replace(sizes, -1, rest);
  return cut;
}

Cut Cut::OfUnpack(const od::Call& call, int64_t axis) {
  const od::Tensor value = call.input(0);
  Cut cut(value, Axis(axis, value.rank()));
  od::Require(value.dim(cut.axis_) == call.output_count(), "axis ", cut.axis_, " of shape ",
              value.dims(), " must have size num = ", call.output_count());
  cut.dims_ = JoinDims(value.dims().first(cut.axis_), value.dims().subspan(cut.axis_ + 1));
  return cut;
}

od::Dims Cut::DimsOf(int output) {
  if (!sizes_.empty()) dims_[axis_] = sizes_[output];
  return dims_;
}

od::Dims SegmentRowDims(od::Tensor data, od::Tensor ids) {
  od::Require(data.rank() >= ids.rank() && od::SameDims(data.dims().first(ids.rank()), ids.dims()),
              "the shape of data, ", data.dims(), ", must start with that of segment_ids, ",
              ids.dims());
  return data.dims().subspan(ids.rank());
}

OneHotShape::OneHotShape(const od::Call& call, int64_t listed_axis) {
  const od::Tensor indices = call.input(0);
  const int32_t depth = od::In<int32_t>(call.input(1)).Scalar("depth");
  od::Require(depth >= 0, "depth ", depth, " is negative");
  call.input(2).RequireRank(0, "on_value");
  call.input(3).RequireRank(0, "off_value");
  axis = Axis(listed_axis, indices.rank() + 1);
  result = indices.dims().first(axis);
  result.push_back(depth);
  result.append(indices.dims().subspan(axis));
}

}  // namespace common
