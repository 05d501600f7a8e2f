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

// Whether the box's elements are adjacent and in order.
bool IsOneRun(const Layout& from, od::Dims box) {
  int64_t dense = 1;
  for (size_t axis = box.size(); axis-- > 0; dense *= box[axis]) {
    if (box[axis] != 1 && from.strides[axis] != dense) return false;
  }
  return true;
}

// Outputs a box of `x`, of shape `box`, under the shape `result`.
void OutputBox(od::Call& call, od::Tensor x, const Layout& from, od::Dims box, od::Dims result) {
  const int64_t count = od::Product(box);
  const bool is_one_run = IsOneRun(from, box);
  if (is_one_run && count == x.size()) return call.Share(0, x, result);
  const od::MutableTensor output = call.Output(0, result);
  if (is_one_run && count > 0 && count <= kChunkCost) {
    std::memcpy(output.mutable_bytes(), x.bytes() + from.first * ElementSize(x),
                output.byte_size());
  } else {
    CopyBox(call, box, ElementSize(x), x.bytes(), from, output.mutable_bytes(),
            {.strides = DenseStrides(box)});
  }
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
                  od::Tensor strides) {
    // Unrolled recurrent nets hold hundreds of small slices, whose bounds are constants.
    const std::array stamps = {od::Call::Stamp(begin), od::Call::Stamp(end),
                               od::Call::Stamp(strides)};
    if (stamps != stamps_ || !od::SameDims(x.dims(), dims_) ||
        begin.rank() * end.rank() * strides.rank() != 1) {
      slice_ = masks_.Resolve(x.dims(), begin, end, strides);
      from_ = Within(x.dims(), slice_.begin, slice_.stride);
      dims_ = x.dims();
      stamps_ = stamps;
    }
    OutputBox(call, x, from_, slice_.length, slice_.shape);
  }

 private:
  common::SliceMasks masks_;
  std::array<uint64_t, 3> stamps_{};  // these two are what the next two were derived from
  od::DimVector dims_;
  common::SliceGeometry slice_;
  Layout from_;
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
  const od::MutableTensor padded = call.Output(0, dims);
  if (padded.size() == 0) return;
  // Only the margins are filled: two slabs for each axis, within what the earlier axes leave.
  alignas(16) static constexpr std::array<std::byte, 16> kZero{};
  const std::byte* value = has_value ? call.input(2).bytes() : kZero.data();
  od::DimVector slab = dims;
  od::DimVector corner(dims.size(), 0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    for (const bool is_after : {false, true}) {
      corner[axis] = is_after ? begin[axis] + x.dim(axis) : 0;
      slab[axis] = is_after ? dims[axis] - corner[axis] : begin[axis];
      if (od::Product(slab) == 0) continue;
      CopyBox(call, slab, ElementSize(x), value, {.strides = od::DimVector(dims.size(), 0)},
              padded.mutable_bytes(), Within(dims, corner));
    }
    corner[axis] = begin[axis];
    slab[axis] = x.dim(axis);
  }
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
