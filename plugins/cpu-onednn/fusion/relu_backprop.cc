#include "fusion/relu_backprop.h"

namespace tuned {

void ReluBackprop::operator()(od::Call& call) {
  const int last = call.input_count() - 1;
  const od::In<float> dy = call.input(last - 1);
  const od::In<float> features = call.input(last);
  const auto geometry = pool_ ? AverageGradient::Resolve(*pool_, call) : common::WindowGeometry();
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

}  // namespace tuned
