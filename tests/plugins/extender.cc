// A plugin that adds to the ops of others: a newer definition of Neg, and gradients.

#include <opdock/plugin.hpp>

namespace {

struct ShiftedNeg {
  explicit ShiftedNeg(const od::Node& node) : shift(node.Float("shift")) {}
  void operator()(od::Call& call, od::In<float> x) const {
    const od::Out<float> y = call.Output<float>(0, x.dims());
    for (int64_t i = 0; i < x.size(); ++i) y[i] = shift - x[i];
  }
  float shift;
};

void Register(od::Plugin& plugin) {
  const od::Attrs options = plugin.Options({"defines", "straight_through"});
  if (options.Has("defines")) {
    plugin.Op(std::string(options.Str("defines")), {.infer = od::SameShape});
    plugin.Kernel<ShiftedNeg>("Neg", {od::Where<float>("T")});
  }
  if (options.Has("straight_through")) {
    plugin.GradientOf(std::string(options.Str("straight_through")).c_str(),
                      [](od::Gradient& g) { g.Set(0, g.dy()); });
  }
}

}  // namespace

OD_PLUGIN("extender", "1.0", Register)
