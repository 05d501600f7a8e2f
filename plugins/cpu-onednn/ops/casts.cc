// Cast from and to float32. Those among the three floats are also formulas, and so fuse.

#include "narrow/widening.h"

namespace tuned {
namespace {

class Cast {
 public:
  Cast(const od::Node& node, const Context& context) : context_(context) {
    if (node.Bool("Truncate") && IsAnyFloat(node.Type("DstT"))) od::Decline("it only rounds");
  }

  void operator()(od::Call& call, od::Tensor x) const {
    const od::MutableTensor y = call.Output(0, x.dims());
    if (x.dtype() == OD_FLOAT32) return Narrow(call, context_, od::In<float>(x).data(), y);
    Widen(call, context_, x, od::Out<float>(y).data());
  }

 private:
  const Context& context_;
};

}  // namespace

void RegisterCasts(od::Plugin& plugin, const Context& context) {
  constexpr od::Types<od::Half, od::BFloat16, int8_t, uint8_t, int32_t> kOthers;
  plugin.KernelWith<Cast>(
      "Cast", {od::Where("SrcT", kOthers + od::Types<bool>()), od::Where<float>("DstT")}, &context);
  plugin.KernelWith<Cast>("Cast", {od::Where<float>("SrcT"), od::Where("DstT", kOthers)}, &context);
}

}  // namespace tuned
