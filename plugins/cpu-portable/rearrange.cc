// Ops that show their input through other strides: each describes a box and has it copied.
#include "common/strided_slice.h"
#include "drivers/copy.h"
#include "families.h"

namespace portable {
namespace {

// The box that starts at `begin` in a dense tensor of shape `dims`, and takes these steps.
Layout Within(od::Dims dims, od::Dims begin, od::Dims steps = {}) {
  Layout layout{.strides = DenseStrides(dims)};
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    layout.first += begin[axis] * layout.strides[axis];
    if (!steps.empty()) layout.strides[axis] *= steps[axis];
  }
  return layout;
}

// Outputs a box of `x`, of shape `box`, under the shape `result`.
void OutputBox(od::Call& call, od::Tensor x, const Layout& from, od::Dims box, od::Dims result) {
  const od::DimVector dense = DenseStrides(box);
  bool is_whole = od::Product(box) == x.size();
  for (size_t axis = 0; axis < box.size(); ++axis) {
    is_whole = is_whole && (box[axis] == 1 || from.strides[axis] == dense[axis]);
  }
  if (is_whole) return call.Share(0, x, result);
  CopyBox(call, box, ElementSize(x), x.bytes(), from, call.Output(0, result).mutable_bytes(),
          {.strides = dense});
}

void Transpose(od::Call& call, od::Tensor x, od::Tensor perm) {
  const od::DimVector order = IndexVector(perm, "perm", x.rank());
  const od::DimVector strides = DenseStrides(x.dims());
  od::DimVector seen(x.rank(), 0);
  od::DimVector dims;
  Layout from;
  for (const int64_t listed : order) {
    const int axis = Axis(listed, x.rank(), "perm entry");
    od::Require(seen[axis]++ == 0, "perm ", order, " is no permutation");
    dims.push_back(x.dim(axis));
    from.strides.push_back(strides[axis]);
  }
  OutputBox(call, x, from, dims, dims);
}

void Reverse(od::Call& call, od::Tensor x, od::Tensor axes) {
  od::DimVector begin(x.rank(), 0);
  od::DimVector steps(x.rank(), 1);
  for (const int64_t listed : IndexVector(axes, "axis")) {
    const int axis = Axis(listed, x.rank());
    od::Require(steps[axis] == 1, "axis ", axis, " is listed twice");
    begin[axis] = x.dim(axis) - 1;
    steps[axis] = -1;
  }
  OutputBox(call, x, Within(x.dims(), begin, steps), x.dims(), x.dims());
}

// Each axis is seen as [copies, size].
void Tile(od::Call& call, od::Tensor x, od::Tensor multiples) {
  const od::DimVector copies = IndexVector(multiples, "multiples", x.rank());
  const od::DimVector strides = DenseStrides(x.dims());
  od::DimVector box;
  od::DimVector dims;
  Layout from;
  for (int axis = 0; axis < x.rank(); ++axis) {
    od::Require(copies[axis] >= 0, "multiples ", copies, " must not be negative");
    dims.push_back(CheckedMultiply(copies[axis], x.dim(axis)));
    box.append(std::array{copies[axis], x.dim(axis)});
    from.strides.append(std::array<int64_t, 2>{0, strides[axis]});
  }
  OutputBox(call, x, from, box, dims);
}

void BroadcastTo(od::Call& call, od::Tensor x, od::Tensor shape) {
  const od::DimVector dims = ShapeArgument(shape, "shape");
  const int missing = static_cast<int>(dims.size()) - x.rank();
  od::Require(missing >= 0, "shape ", x.dims(), " does not broadcast to ", dims);
  const od::DimVector strides = DenseStrides(x.dims());
  Layout from{.strides = od::DimVector(missing, 0)};
  for (int axis = 0; axis < x.rank(); ++axis) {
    od::Require(x.dim(axis) == 1 || x.dim(axis) == dims[missing + axis], "shape ", x.dims(),
                " does not broadcast to ", dims);
    from.strides.push_back(x.dim(axis) == 1 ? 0 : strides[axis]);
  }
  OutputBox(call, x, from, dims, dims);
}

void Slice(od::Call& call, od::Tensor x, od::Tensor begin_input, od::Tensor size_input) {
  const od::DimVector begin = IndexVector(begin_input, "begin", x.rank());
  const od::DimVector size = IndexVector(size_input, "size", x.rank());
  od::DimVector dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t room = x.dim(axis) - begin[axis];
    od::Require(begin[axis] >= 0 && room >= 0 && size[axis] >= -1 && size[axis] <= room,
                "a slice of size ", size, " at ", begin, " does not fit in shape ", x.dims());
    dims.push_back(size[axis] == -1 ? room : size[axis]);
  }
  OutputBox(call, x, Within(x.dims(), begin), dims, dims);
}

class StridedSlice {
 public:
  explicit StridedSlice(const od::Node& node) : masks_(node) {}

  void operator()(od::Call& call, od::Tensor x, od::Tensor begin, od::Tensor end,
                  od::Tensor strides) const {
    const common::SliceGeometry slice = masks_.Resolve(x.dims(), begin, end, strides);
    OutputBox(call, x, Within(x.dims(), slice.begin, slice.stride), slice.length, slice.shape);
  }

 private:
  common::SliceMasks masks_;
};

class StridedSliceGrad {
 public:
  explicit StridedSliceGrad(const od::Node& node) : masks_(node) {}

  void operator()(od::Call& call, od::Tensor shape, od::Tensor begin, od::Tensor end,
                  od::Tensor strides, od::Tensor dy) const {
    const od::DimVector dims = ShapeArgument(shape, "shape");
    const common::SliceGeometry slice = masks_.Resolve(dims, begin, end, strides);
    RequireDims(dy, slice.shape, "dy");
    CopyBox(call, slice.length, ElementSize(dy), dy.bytes(),
            {.strides = DenseStrides(slice.length)}, ZeroOutput(call, 0, dims).mutable_bytes(),
            Within(dims, slice.begin, slice.stride));
  }

 private:
  common::SliceMasks masks_;
};

// PadV2 has a third input, the value to pad with.
void Pad(od::Call& call, od::Tensor x, od::Tensor paddings) {
  RequireDims(paddings, std::array<int64_t, 2>{x.rank(), 2}, "paddings");
  const bool has_value = call.input_count() > 2;
  if (has_value) call.input(2).RequireRank(0, "constant_values");
  od::DimVector begin;
  od::DimVector dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t before = paddings.Index(2 * axis);
    const int64_t after = paddings.Index(2 * axis + 1);
    od::Require(before >= 0 && after >= 0, "the paddings of axis ", axis, ", ", before, " and ",
                after, ", must not be negative");
    begin.push_back(before);
    dims.push_back(CheckedAdd(CheckedAdd(before, after), x.dim(axis)));
  }
  if (od::SameDims(dims, x.dims())) return call.Share(0, x);
  const od::MutableTensor padded = has_value ? call.Output(0, dims) : ZeroOutput(call, 0, dims);
  if (has_value) FillWith(call, call.input(2).bytes(), padded);
  CopyBox(call, x.dims(), ElementSize(x), x.bytes(), {.strides = DenseStrides(x.dims())},
          padded.mutable_bytes(), Within(dims, begin));
}

}  // namespace

void RegisterRearrange(od::Plugin& plugin) {
  plugin.Kernel<Transpose>("Transpose");
  plugin.Kernel<Reverse>("ReverseV2");
  plugin.Kernel<Tile>("Tile");
  plugin.Kernel<BroadcastTo>("BroadcastTo");
  plugin.Kernel<Slice>("Slice");
  plugin.Kernel<StridedSlice>("StridedSlice");
  plugin.Kernel<StridedSliceGrad>("StridedSliceGrad");
  plugin.Kernel<Pad>("Pad");
  plugin.Kernel<Pad>("PadV2");
}

}  // namespace portable
