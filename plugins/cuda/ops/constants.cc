// Tensors of one value.
#include "drivers/map.h"

namespace gpu {
namespace {

void Fill(od::Call& call, od::Tensor dims, od::Tensor value) {
  od::Require(value.size() == 1 && value.rank() <= 1, "value must be a scalar, but has shape ",
              value.dims());
  const od::Tensor output = call.Output(0, ShapeArgument(dims, "dims"));
  CopyStrided(call, output.dtype(), std::array{output.size()}, {Address(value), {0}},
              {Address(output), {1}});
}

void OnesLike(od::Call& call, od::Tensor x) {
  Map(call, MapOp::kOne, x.dtype(), {}, call.Output(0, x.dims()));
}

void ZerosLike(od::Call& call, od::Tensor x) { Zero(call, call.Output(0, x.dims())); }

}  // namespace

void RegisterConstants(od::Plugin& plugin, const Settings& /*settings*/) {
  plugin.Kernel<Fill>("Fill", {kFloats}, OnGpu(od::Args(0)));

  const od::Residence shape_only{.device = kDeviceName, .carried_inputs = od::Args(0)};
  plugin.Kernel<OnesLike>("OnesLike", {kFloats}, shape_only);
  plugin.Kernel<ZerosLike>("ZerosLike", {kFloats}, shape_only);
}

}  // namespace gpu
