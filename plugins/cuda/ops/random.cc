// Random tensors. Equal seeds give the numbers of cpu-portable, up to the rounding of sin and log.
#include <random>

#include "ops/ops.h"

namespace gpu {
namespace {

template <Distribution kDistribution>
class Random {
 public:
  explicit Random(const od::Node& node)
      : name_(node.name()), seed_(node.Int("seed")), seed2_(node.Int("seed2")) {}

  void operator()(od::Call& call, od::Tensor shape) const {
    shape.RequireRank(1, "shape");
    const od::Tensor output = call.Output(0, ShapeArgument(shape, "shape"));
    const PhiloxPosition start = Reserve(call, output.size());
    if (output.size() == 0) return;
    const void* staged = StreamOf(call).Stage(std::as_bytes(std::span(&start, 1)));
    Launch(call, RandomKernel(output.dtype()), BlocksFor(CeilDiv(output.size(), kLanes)),
           RandomArgs{kDistribution, static_cast<const PhiloxPosition*>(staged), ArrayOf(output),
                      output.size()});
  }

 private:
  PhiloxPosition Reserve(od::Call& call, int64_t elements) const {
    const od::Record record = call.Open("random stream", "", name_);
    call.Lock(record, od::Access::kWrite);
    const bool is_new = record.FindState<PhiloxPosition>() == nullptr;
    auto& position = record.WriteState<PhiloxPosition>();
    if (is_new) position = First();
    const PhiloxPosition start = position;
    position.block += kPhiloxBlocksPerElement * elements;
    return start;
  }

  PhiloxPosition First() const {
    if (seed_ != 0 || seed2_ != 0) return {seed_, seed2_, 0};
    std::random_device entropy;
    std::uniform_int_distribution<uint64_t> any;
    return {any(entropy), any(entropy), 0};
  }

  std::string name_;
  uint64_t seed_;
  uint64_t seed2_;
};

}  // namespace

void RegisterRandom(od::Plugin& plugin) {
  constexpr od_constraint kTypes = od::Where("dtype", od::kFloats);
  constexpr od::Residence kResidence = OnGpu(od::Args(0));
  plugin.Kernel<Random<Distribution::kUniform>>("RandomUniform", {kTypes}, kResidence);
  plugin.Kernel<Random<Distribution::kNormal>>("RandomStandardNormal", {kTypes}, kResidence);
  plugin.Kernel<Random<Distribution::kTruncatedNormal>>("TruncatedNormal", {kTypes}, kResidence);
}

}  // namespace gpu
