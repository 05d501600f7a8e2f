// The way back through a bias and a Relu, and perhaps an AvgPool after them, in one pass.

#include "fusion/fuser.h"
#include "ops/pooling.h"

namespace tuned {
namespace {

// Takes the inputs of AvgPoolGrad (or ReluGrad's `gradients`, if there is no pool) and then
// ReluGrad's `features`. Gives the outputs of ReluGrad and of BiasAddGrad. Channels come last.
class ReluBackprop {
 public:
  ReluBackprop(const Context& context, const std::optional<od::Window>& pool)
      : context_(context), pool_(pool) {}

  void operator()(od::Call& call);

 private:
  const Context& context_;
  std::optional<od::Window> pool_;
  PlanCache<AverageGradient> plans_;
};

void ReluBackprop::operator()(od::Call& call) {
  const int last = call.input_count() - 1;
  const od::In<float> dy = call.input(last - 1);
  const od::In<float> features = call.input(last);
  const auto geometry = pool_ ? AverageGradient::Resolve(*pool_, call) : od::WindowGeometry();
  const od::DimVector dims = pool_ ? od::DimVector(geometry.InputDims()) : od::DimVector(dy.dims());
  od::Require(od::SameDims(dims, features.dims()),
              "gradients and features must have the same shape, but have ", od::Dims(dims), " and ",
              features.dims());
  od::Require(dims.size() >= 2, "the gradient of a bias needs rank 2 or more, but the shape is ",
              od::Dims(dims));
  const int64_t width = dims.back();
  const od::Out<float> dx = call.Output<float>(0, dims, pool_ ? od::Reuse(last) : od::Reuse(0, 1));
  const od::Out<float> bias = call.Output<float>(1, od::DimVector{width});
  if (dx.size() == 0) return std::fill(bias.begin(), bias.end(), 0.F);

  // A step stays in the L1 cache through all three ops. With a pool, it is one row of an image.
  constexpr int64_t kStepFloats = 2048;
  constexpr int64_t kMaxBands = 64;
  const int64_t step = (pool_ ? geometry.cols.input : CeilDiv(kStepFloats, width)) * width;
  const int64_t steps = CeilDiv(dx.size(), step);
  const int64_t band = std::max(CeilDiv(kGrainElements, step), CeilDiv(steps, kMaxBands));
  const int64_t bands = CeilDiv(steps, band);
  float* sums = call.Scratch<float>(bands * width).data();
  const AverageGradient* pool =
      pool_ ? &plans_.Get(geometry, [&] { return AverageGradient(geometry); }) : nullptr;
  const WorkerScratch spread(call, pool_ ? step : 0);

  call.ParallelFor(steps, band, [&](int64_t begin, int64_t end, int worker) {
    float* sum = sums + begin / band * width;
    std::fill_n(sum, width, 0.F);
    for (int64_t i = begin; i < end; ++i) {
      const int64_t at = i * step;
      const int64_t count = std::min(step, dx.size() - at);
      if (pool != nullptr) pool->Compute(context_, dy.data(), spread[worker], {i, i + 1});
      const float* arriving = pool != nullptr ? spread[worker] : &dy[at];
      context_.elementwise[Operation::kReluGrad](arriving, &features[at], &dx[at], count);
      context_.elementwise.add_rows(&dx[at], count / width, width, sum, width);
    }
  });
  SumRows(call, context_, sums, bands, bias.data(), width);
}

}  // namespace

void FuseReluBackprops(Fuser& fuser) {
  const auto way_back = [](const Pattern& dy) {
    return Op("BiasAddGrad", {Op("ReluGrad", {dy, Any("features")}).As("relu")})
        .Where([](const od::Node& node) { return IsChannelsLast(node) && GivesFloats(node); });
  };
  const Pattern plain = way_back(Any("dy"));
  const Pattern pooled =
      way_back(Op("AvgPoolGrad", {Any("shape"), Any("dy")}).Where(IsChannelsLast).As("pool"));
  for (int node = 0; node < fuser.graph().size(); ++node) {
    std::optional<Match> match = fuser.Find(pooled, node);
    if (!match || fuser.SoleReader(match->node("pool")) == kNone) match = fuser.Find(plain, node);
    if (!match || match->edge("dy") == match->edge("features")) continue;
    Draft draft(fuser.graph(), match->nodes());
    std::optional<od::Window> pool;
    if (match->Has("pool")) {
      pool.emplace(fuser.graph().node(match->node("pool")));
      draft.Input(match->reader("shape"));
    }
    draft.Input(match->reader("dy"));
    draft.Input(match->reader("features"));
    draft.Output(match->edge("relu"));
    draft.Output({node, 0});
    fuser.Claim(draft, ReluBackprop(fuser.context(), pool));
  }
}

}  // namespace tuned
