// Random tensors. Equal seeds give the numbers of cpu-portable, up to the rounding of sin and log.
#include "common/random_stream.h"
#include "drivers/basics.h"

namespace gpu {
namespace {

struct Keyed : common::KeyedStream {
  explicit Keyed(const od::Node& /*node*/) {}
};

template <Distribution kDistribution, class Source = common::RandomStream>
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
  Source stream_;
};

}  // namespace

void RegisterRandom(od::Plugin& plugin, const Settings& /*settings*/) {
  using enum Distribution;
  constexpr od_constraint kTypes = od::Where("dtype", od::kFloats);
  constexpr od::Residence kResidence = OnGpu(od::Args(0));
  plugin.Kernel<Random<kUniform>>("RandomUniform", {kTypes}, kResidence);
  plugin.Kernel<Random<kNormal>>("RandomStandardNormal", {kTypes}, kResidence);
  plugin.Kernel<Random<kTruncatedNormal>>("TruncatedNormal", {kTypes}, kResidence);

  constexpr od::Residence kKeyed = OnGpu(od::Args(0, 1, 2, 3));
  plugin.Kernel<Random<kUniform, Keyed>>("StatelessRandomUniformV2", {kTypes}, kKeyed);
  plugin.Kernel<Random<kNormal, Keyed>>("StatelessRandomNormalV2", {kTypes}, kKeyed);
  plugin.Kernel<Random<kTruncatedNormal, Keyed>>("StatelessTruncatedNormalV2", {kTypes}, kKeyed);
}

}  // namespace gpu
