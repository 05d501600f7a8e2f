// Batch normalization, as reductions and formulas.
#include "drivers/map.h"
#include "drivers/reduce.h"

namespace gpu {
namespace {

using Value = Formula::Value;

// How a vector with one number for each channel meets a tensor.
class Channels {
 public:
  Channels(const od::Call& call, od::Tensor x, bool channels_first)
      : call_(call), x_(x), reduced_(x.rank(), 1) {
    od::Require(x.rank() == 4 || x.rank() == 5, "x must have rank 4 or 5, but has shape ",
                x.dims());
    const int axis = channels_first ? 1 : x.rank() - 1;
    reduced_[axis] = 0;
    aligned_ = od::DimVector(x.rank() - axis, 1);
    aligned_[0] = x.dim(axis);
  }

  int64_t population() const { return x_.size() / std::max<int64_t>(aligned_[0], 1); }

  od::Tensor Input(int index, std::string_view what) const {
    RequireDims(call_.input(index), vector_dims(), what);
    return call_.input(index);
  }
  od::Tensor Output(int index) const { return call_.Output(index, vector_dims()); }
  od::Tensor Temporary() const { return call_.Temporary(OD_FLOAT32, vector_dims()); }
  Operand Spread(od::Tensor vector) const { return {vector, aligned_}; }
  void Sum(const Fold& fold, od::Tensor x, od::Tensor result) const {
    Reduce(call_, fold, x, reduced_, ArrayOf(result));
  }

 private:
  od::Dims vector_dims() const { return od::Dims(aligned_).first(1); }

  const od::Call& call_;
  od::Tensor x_;
  od::DimVector reduced_;
  od::DimVector aligned_;
};

struct BatchNormAttrs {
  explicit BatchNormAttrs(const od::Node& node)
      : epsilon(node.Float("epsilon")),
        training(node.Bool("is_training")),
        channels_first(node.Str("data_format").starts_with("NC")) {
    if (node.Has("U") && node.Type("U") != OD_FLOAT32) od::Decline("U must be float");
  }

  Value InverseDeviation(Formula& f, Value variance) const {
    return f.Apply(MapOp::kRsqrt, variance + f.Constant(epsilon));
  }

  float epsilon;
  bool training;
  bool channels_first;
};

class BatchNorm : BatchNormAttrs {
 public:
  explicit BatchNorm(const od::Node& node)
      : BatchNormAttrs(node), factor_(node.Float("exponential_avg_factor")) {
    Formula f;
    const auto [x, mean, variance, scale, offset] = f.Inputs<5>();
    const Value gain = scale * InverseDeviation(f, variance);
    f.Output((x - mean) * gain + offset);
    normalize_ = f.CompileSmall();
  }

  void operator()(od::Call& call, od::Tensor x) const {
    const Channels channels(call, x, channels_first);
    const od::Tensor scale = channels.Input(1, "scale");
    const od::Tensor offset = channels.Input(2, "offset");
    const od::Tensor mean = training ? channels.Output(3) : channels.Input(3, "mean");
    const od::Tensor variance = training ? channels.Output(4) : channels.Input(4, "variance");
    if (training) {
      const int64_t n = channels.population();
      channels.Sum({.divisor = n}, x, mean);
      channels.Sum({.centers = ArrayOf(mean), .squares = 1, .divisor = n}, x, variance);
      OutputEstimates(call, channels, mean, variance);
    } else {
      for (const int output : {1, 3}) call.Share(output, mean);
      for (const int output : {2, 4}) call.Share(output, variance);
    }
    if (call.output_count() > 5 && call.IsRead(5)) Zero(call, call.Output(5, {}));
    Evaluate(call, normalize_,
             {x, channels.Spread(mean), channels.Spread(variance), channels.Spread(scale),
              channels.Spread(offset)},
             {call.Output(0, x.dims(), od::Reuse(0))});
  }

 private:
  // The running estimate of the variance is unbiased, unlike the one that normalizes.
  void OutputEstimates(od::Call& call, const Channels& channels, od::Tensor mean,
                       od::Tensor variance) const {
    const auto n = static_cast<double>(channels.population());
    const bool blends = factor_ != 1;
    Formula f;
    for (const double correction : {1.0, n / std::max(n - 1, 1.0)}) {
      const auto [fresh, old] = f.Inputs<2>();
      const Value share = fresh * f.Constant(static_cast<float>(factor_ * correction));
      f.Output(blends ? share + old * f.Constant(1 - factor_) : share);
    }
    Evaluate(call, f.CompileSmall(),
             {mean, blends ? channels.Input(3, "mean") : mean, variance,
              blends ? channels.Input(4, "variance") : variance},
             {channels.Output(1), channels.Output(2)});
  }

  float factor_;
  Program normalize_;
};

struct BatchNormGrad : BatchNormAttrs {
  using BatchNormAttrs::BatchNormAttrs;

  void operator()(od::Call& call, od::Tensor dy, od::Tensor x) const {
    const Channels channels(call, x, channels_first);
    RequireDims(dy, x.dims(), "y_backprop");
    const od::Tensor scale = channels.Input(2, "scale");
    const od::Tensor mean = channels.Input(3, "reserve_space_1");
    const od::Tensor variance = channels.Input(4, "reserve_space_2");
    const od::Tensor dx = call.Output(0, x.dims(), od::Reuse(0, 1));
    const od::Tensor dscale = channels.Output(1);
    const od::Tensor sums = channels.Output(2);
    for (const int unused : {3, 4}) call.Output(unused, std::array<int64_t, 1>{0});
    channels.Sum({}, dy, sums);
    if (x.size() == 0) return Zero(call, dscale);

    const od::Tensor moments = channels.Temporary();
    const od::Tensor gains = channels.Temporary();
    const od::Tensor shifts = channels.Temporary();
    const od::Tensor slopes = channels.Temporary();
    channels.Sum({.centers = ArrayOf(mean), .factors = ArrayOf(dy)}, x, moments);
    Evaluate(call, ForEachChannel(channels.population()), {scale, variance, sums, moments},
             {dscale, gains, shifts, slopes});
    if (!training) return Map(call, MapOp::kMul, {dy, channels.Spread(gains)}, dx);
    Evaluate(call, through_statistics,
             {dy, x, channels.Spread(mean), channels.Spread(gains), channels.Spread(shifts),
              channels.Spread(slopes)},
             {dx});
  }

  Program ForEachChannel(int64_t population) const {
    Formula f;
    const auto [scale, variance, sum, moment] = f.Inputs<4>();
    const Value inverse = InverseDeviation(f, variance);
    const Value n = f.Constant(static_cast<float>(population));
    f.Output(moment * inverse);
    f.Output(scale * inverse);
    f.Output(f.Apply(MapOp::kDiv, sum, n));
    f.Output(f.Apply(MapOp::kDiv, moment, n) * inverse * inverse);
    return f.CompileSmall();
  }

  // The batch's own mean and variance depend on x too.
  static Program ThroughStatistics() {
    Formula f;
    const auto [dy, x, mean, gain, shift, slope] = f.Inputs<6>();
    const Value tilt = (x - mean) * slope;
    f.Output((dy - shift - tilt) * gain);
    return f.CompileSmall();
  }

  Program through_statistics = ThroughStatistics();
};

}  // namespace

void RegisterNormalization(od::Plugin& plugin, const Settings& /*settings*/) {
  for (const char* version : {"", "V2", "V3"}) {
    plugin.Kernel<BatchNorm>(od::Text("FusedBatchNorm", version).c_str(), {kFloats}, OnGpu());
    plugin.Kernel<BatchNormGrad>(od::Text("FusedBatchNormGrad", version).c_str(), {kFloats},
                                 OnGpu());
  }
}

}  // namespace gpu
