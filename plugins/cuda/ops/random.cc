// Random tensors. Equal seeds give the numbers of cpu-portable, up to the rounding of sin and log.
#include "common/random_stream.h"
#include "drivers/basics.h"

namespace gpu {
namespace {

template <Distribution kDistribution>
class Random {
 public:
  explicit Random(const od::Node& node) : stream_(node) {}

  void operator()(od::Call& call, od::Tensor shape) const {
    shape.RequireRank(1, "shape");
    const od::Tensor output = call.Output(0, ShapeArgument(shape, "shape"));
    const common::PhiloxPosition start = stream_.Reserve(call, output.size());
    if (output.size() == 0) return;
    const void* staged = StreamOf(call).Stage(std::as_bytes(std::span(&start, 1)));
    Launch(call, RandomKernel(output.dtype()), BlocksFor(CeilDiv(output.size(), kLanes)),
           RandomArgs{kDistribution, static_cast<const common::PhiloxPosition*>(staged),
                      ArrayOf(output), output.size()});
  }

 private:
  common::RandomStream stream_;
};

}  // namespace

void RegisterRandom(od::Plugin& plugin, const Settings& /*settings*/) {
  constexpr od_constraint kTypes = od::Where("dtype", od::kFloats);
  constexpr od::Residence kResidence = OnGpu(od::Args(0));
  plugin.Kernel<Random<Distribution::kUniform>>("RandomUniform", {kTypes}, kResidence);
  plugin.Kernel<Random<Distribution::kNormal>>("RandomStandardNormal", {kTypes}, kResidence);
  plugin.Kernel<Random<Distribution::kTruncatedNormal>>("TruncatedNormal", {kTypes}, kResidence);
}

}  // namespace gpu
