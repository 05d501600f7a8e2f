// Tensors of one value or two.
#include "common/blocks.h"
#include "drivers/map.h"

namespace gpu {
namespace {

void Fill(od::Call& call, od::Tensor dims, od::Tensor value) {
  od::Require(value.size() == 1 && value.rank() <= 1, "value must be a scalar, but has shape ",
              value.dims());
  Map(call, MapOp::kCopy, {{value, {}}}, call.Output(0, ShapeArgument(dims, "dims")));
}

void OnesLike(od::Call& call, od::Tensor x) { FillWith(call, 1, call.Output(0, x.dims())); }

void ZerosLike(od::Call& call, od::Tensor x) { Zero(call, call.Output(0, x.dims())); }

class OneHot {
 public:
  explicit OneHot(const od::Node& node) : axis_(node.Int("axis")) {}

  void operator()(od::Call& call, od::Tensor indices, od::Tensor /*depth*/, od::Tensor on,
                  od::Tensor off) const {
    const auto [axis, dims] = common::OneHotShape(call, axis_);
    const od::Tensor output = call.Output(0, dims);
    if (output.size() == 0) return;
    Launch(call, OneHotKernel(od::SizeOf(output.dtype())), BlocksFor(output.size()),
           OneHotArgs{.indices = ArrayOf(indices),
                      .on = Address(on),
                      .off = Address(off),
                      .target = Address(output),
                      .depth = dims[axis],
                      .inner = od::Product(output.dims().subspan(axis + 1)),
                      .count = output.size()});
  }

 private:
  int64_t axis_;
};

}  // namespace

void RegisterConstants(od::Plugin& plugin, const Settings& /*settings*/) {
  plugin.Kernel<Fill>("Fill", {kFloats}, OnGpu(od::Args(0)));
  plugin.Kernel<OneHot>("OneHot", {kFloats, od::Where<uint8_t, int32_t, int64_t>("TI")},
                        OnGpu(od::Args(1)));

  const od::Residence shape_only{.device = kDeviceName, .carried_inputs = od::Args(0)};
  plugin.Kernel<OnesLike>("OnesLike", {kFloats}, shape_only);
  plugin.Kernel<ZerosLike>("ZerosLike", {kFloats}, shape_only);
}

}  // namespace gpu
