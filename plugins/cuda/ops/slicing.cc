// Cutting a block out of a tensor.
#include "common/strided_slice.h"
#include "drivers/copy.h"

namespace gpu {
namespace {

void Slice(od::Call& call, od::Tensor x, od::Tensor begin, od::Tensor size) {
  OutputExcerpt(call, x, common::ExcerptOfSlice(x, begin, size));
}

struct StridedSlice : common::SliceMasks {
  explicit StridedSlice(const od::Node& node) : SliceMasks(node) {}

  void operator()(od::Call& call, od::Tensor x) const {
    const common::SliceGeometry slice =
        Resolve(x.dims(), call.input(1), call.input(2), call.input(3));
    OutputExcerpt(call, x,
                  {common::Within(x.dims(), slice.begin, slice.stride), slice.length, slice.shape});
  }
};

struct StridedSliceGrad : common::SliceMasks {
  explicit StridedSliceGrad(const od::Node& node) : SliceMasks(node) {}

  void operator()(od::Call& call, od::Tensor shape) const {
    const od::DimVector dims = ShapeArgument(shape, "shape");
    const common::SliceGeometry slice = Resolve(dims, call.input(1), call.input(2), call.input(3));
    const od::Tensor dy = call.input(4);
    RequireDims(dy, slice.shape, "dy");
    const od::Tensor dx = call.Output(0, dims);
    if (dy.size() < dx.size()) Zero(call, dx);
    if (dy.size() == 0) return;
    CopyStrided(call, dy.dtype(), slice.length, {Address(dy), DenseStrides(slice.length)},
                ViewOf(dx, common::Within(dims, slice.begin, slice.stride)));
  }
};

}  // namespace

void RegisterSlicing(od::Plugin& plugin, const Settings& /*settings*/) {
  plugin.Kernel<Slice>("Slice", {kFloats}, OnGpu(od::Args(1, 2)));
  plugin.Kernel<StridedSlice>("StridedSlice", {kFloats}, OnGpu(od::Args(1, 2, 3)));
  plugin.Kernel<StridedSliceGrad>("StridedSliceGrad", {kFloats}, OnGpu(od::Args(0, 1, 2, 3)));
}

}  // namespace gpu
