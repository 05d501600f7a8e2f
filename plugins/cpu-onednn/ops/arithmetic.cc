// Element-wise maths and biases. Most are formulas, so they also fuse with their neighbours.

#include "formula/evaluator.h"
#include "narrow/widening.h"

namespace tuned {
namespace {

// A tensor as [outer, channels, inner].
struct ChannelSplit {
  ChannelSplit(od::Tensor x, bool channels_first) {
    od::Require(x.rank() >= 2, "the input must have rank 2 or more, but has shape ", x.dims());
    const size_t axis = channels_first ? 1 : x.rank() - 1;
    channels = x.dims()[axis];
    if (x.size() == 0) return;
    inner = od::Product(x.dims().subspan(axis + 1));
    outer = x.size() / channels / inner;
  }

  int64_t outer = 0;
  int64_t channels = 0;
  int64_t inner = 1;
};

class BiasKernel {
 public:
  BiasKernel(const od::Node& node, const Context& context)
      : context_(context),
        channels_first_(node.Has("data_format") && node.Str("data_format") == "NCHW") {}

 protected:
  const Context& context_;
  bool channels_first_;
};

// In NCHW. The other layout has a formula.
struct BiasAdd : BiasKernel {
  using BiasKernel::BiasKernel;

  void operator()(od::Call& call, od::In<float> x, od::In<float> bias) const {
    const ChannelSplit split(x, channels_first_);
    od::Require(bias.rank() == 1 && bias.size() == split.channels, "bias has shape ", bias.dims(),
                ", but there are ", split.channels, " channels");
    const od::Out<float> y = call.Output<float>(0, x.dims(), od::Reuse(0));
    const int64_t width = split.inner;
    call.ParallelFor(y.size() / width, CeilDiv(kGrainElements, width),
                     [&](int64_t row, int64_t end) {
                       for (; row < end; ++row)
                         context_.elementwise.add_scalar(
                             &x[row * width], bias[row % split.channels], &y[row * width], width);
                     });
  }
};

struct BiasAddGrad : BiasKernel {
  using BiasKernel::BiasKernel;

  void operator()(od::Call& call, od::In<float> dy) const {
    const ChannelSplit split(dy, channels_first_);
    const od::Out<float> sums = call.Output<float>(0, od::DimVector{split.channels});
    const float* rows = dy.data();
    if (split.inner > 1) {
      const std::span<float> planes = call.Scratch<float>(split.outer * split.channels);
      const int64_t grain = CeilDiv(kGrainElements, split.inner);
      call.ParallelFor(std::ssize(planes), grain, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          planes[i] = context_.elementwise.sum(&dy[i * split.inner], split.inner);
        }
      });
      rows = planes.data();
    }
    SumRows(call, context_, rows, split.outer, sums.data(), split.channels);
  }
};

}  // namespace

std::span<const Formula::Plain> ArithmeticOps() {
  using enum Operation;
  using enum Formula::Rule;
  static constexpr Formula::Plain kOps[] = {
      {"Add", kAdd},
      {"AddV2", kAdd},
      {"Sub", kSubtract},
      {"Mul", kMultiply},
      {"Div", kDivide},
      {"RealDiv", kDivide},
      {"Maximum", kMaximum},
      {"Minimum", kMinimum},
      {"SquaredDifference", kSquaredDifference},
      {"BiasAdd", kAdd, kOnePerChannel},
      {"BiasAddV1", kAdd, kOnePerChannel},
      {"Neg", kNegate},
      {"Abs", kAbs},
      {"Sign", kSign},
      {"Floor", kFloor},
      {"Ceil", kCeil},
      {"Round", kRound},
      {"Rint", kRound},
      {"Square", kMultiply},
      {"Sqrt", kSqrt},
      {"Rsqrt", kRsqrt},
      {"Exp", kExp},
      {"Log", kLog},
      {"Erf", kErf},
      {"Erfc", kErfc},
  };
  return kOps;
}

void RegisterArithmetic(od::Plugin& plugin, const Context& context) {
  for (const Formula::Plain& plain : ArithmeticOps())
    plugin.KernelWith<Evaluator>(plain.op, {kAnyFloat}, &context);
  for (const char* op : {"AddN", "FloorDiv", "Reciprocal"})
    plugin.KernelWith<Evaluator>(op, {kAnyFloat}, &context);
  plugin.KernelWith<BiasAdd>("BiasAdd", {kFloat32}, &context);
  plugin.KernelWith<BiasAddGrad>("BiasAddGrad", {kFloat32}, &context);
}

}  // namespace tuned
