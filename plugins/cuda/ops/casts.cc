// Conversions between dtypes.
#include "drivers/basics.h"

namespace gpu {
namespace {

struct Cast {
  explicit Cast(const od::Node& node) {
    if (node.Bool("Truncate")) od::Decline("Truncate is set");
  }
  void operator()(od::Call& call, od::Tensor x) const {
    Launch(call, CastKernel(x.dtype()), BlocksFor(x.size()),
           CastArgs{ArrayOf(x), ArrayOf(call.Output(0, x.dims())), x.size()});
  }
};

}  // namespace

void RegisterCasts(od::Plugin& plugin, const Settings& /*settings*/) {
  // A cast between integers is most likely of a shape.
  constexpr od::Types<int32_t, int64_t, uint8_t, bool> kOthers;
  plugin.Kernel<Cast>(
      "Cast", {od::Where("SrcT", od::kFloats + kOthers), od::Where("DstT", od::kFloats)}, OnGpu());
  plugin.Kernel<Cast>("Cast", {od::Where("SrcT", od::kFloats), od::Where("DstT", kOthers)},
                      OnGpu());
}

}  // namespace gpu
