// Cutting a block out of a tensor.
#include "common/strided_slice.h"
#include "drivers/copy.h"
#include "drivers/rows.h"

namespace portable {
namespace {

void Slice(od::Call& call, od::Tensor x, od::Tensor begin, od::Tensor size) {
  const auto [from, box, result] = common::ExcerptOfSlice(x, begin, size);
  OutputBox(call, x, from, box, result);
}

// Where a block of this size lies in x, once its start has been moved so that it fits.
Layout ClampedBlock(od::Tensor x, od::Tensor start_input, od::Dims size) {
  od::DimVector start = IndexVector(start_input, "the start", x.rank());
  const auto fits = [](int64_t part, int64_t whole) { return part >= 0 && part <= whole; };
  od::Require(std::ranges::equal(size, x.dims(), fits), "a block of shape ", size,
              " does not fit in shape ", x.dims());
  for (int axis = 0; axis < x.rank(); ++axis)
    start[axis] = std::clamp<int64_t>(start[axis], 0, x.dim(axis) - size[axis]);
  return Within(x.dims(), start);
}

void DynamicSlice(od::Call& call, od::Tensor x, od::Tensor start, od::Tensor size_input) {
  const od::DimVector size = IndexVector(size_input, "size_indices", x.rank());
  OutputBox(call, x, ClampedBlock(x, start, size), size, size);
}

void DynamicUpdateSlice(od::Call& call, od::Tensor x, od::Tensor update, od::Tensor start) {
  const Layout block = ClampedBlock(x, start, update.dims());
  CopyBox(call, update.dims(), ElementSize(x), update.bytes(),
          {.strides = DenseStrides(update.dims())}, EditInput(call).mutable_bytes(), block);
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

}  // namespace

void RegisterSlicing(od::Plugin& plugin) {
  plugin.Kernel<Slice>("Slice");
  plugin.Kernel<DynamicSlice>("XlaDynamicSlice");
  plugin.Kernel<DynamicUpdateSlice>("XlaDynamicUpdateSlice");
  plugin.Kernel<StridedSlice>("StridedSlice");
  plugin.Kernel<StridedSliceGrad>("StridedSliceGrad");
}

}  // namespace portable
