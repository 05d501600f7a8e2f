// Broadcasts, tiles and transposes.
#include "drivers/copy.h"
#include "drivers/map.h"

namespace gpu {
namespace {

void BroadcastTo(od::Call& call, od::Tensor input, od::Tensor shape) {
  const od::DimVector dims = ShapeArgument(shape, "shape");
  if (od::SameDims(input.dims(), dims)) return call.Share(0, input);
  od::Require(BroadcastsTo(input.dims(), dims), "shape ", input.dims(), " does not broadcast to ",
              dims);
  Map(call, MapOp::kCopy, {input}, call.Output(0, dims));
}

void Tile(od::Call& call, od::Tensor x, od::Tensor multiples) {
  OutputExcerpt(call, x, common::ExcerptOfTile(x, multiples));
}

void Transpose(od::Call& call, od::Tensor x, od::Tensor perm) {
  RequireDims(perm, std::array<int64_t, 1>{x.rank()}, "perm");
  const od::DimVector strides = DenseStrides(x.dims());
  od::DimVector seen(x.rank(), 0);
  od::DimVector dims;
  common::Layout source;
  for (const int64_t listed : perm.Indices()) {
    const int axis = Axis(listed, x.rank(), "axis");
    od::Require(seen[axis]++ == 0, "perm is no permutation: it holds ", axis, " twice");
    dims.push_back(x.dim(axis));
    source.strides.push_back(strides[axis]);
  }
  OutputExcerpt(call, x, {source, dims, dims});
}

}  // namespace

void RegisterRearrange(od::Plugin& plugin, const Settings& /*settings*/) {
  plugin.Kernel<BroadcastTo>("BroadcastTo", {kFloats}, OnGpu(od::Args(1)));
  plugin.Kernel<Tile>("Tile", {kFloats}, OnGpu(od::Args(1)));
  plugin.Kernel<Transpose>("Transpose", {kFloats}, OnGpu(od::Args(1)));
}

}  // namespace gpu
