// The least that a kernel can do, written as any other is.

#include <opdock/plugin.hpp>

namespace {

void Increment(od::Call& call, od::In<float> x) { call.Output<float>(0, x.dims())[0] = x[0] + 1; }

void IncrementInPlace(od::Call& call, od::In<float> x) {
  call.Output<float>(0, x.dims(), od::Reuse(0))[0] = x[0] + 1;
}

void Register(od::Plugin& plugin) {
  plugin.Op("Increment(x: float) -> (y: float)");
  plugin.Kernel<Increment>("Increment");
  plugin.Op("IncrementInPlace(x: float) -> (y: float)");
  plugin.Kernel<IncrementInPlace>("IncrementInPlace");
}

}  // namespace

OD_PLUGIN("increment", "1.0", Register)
