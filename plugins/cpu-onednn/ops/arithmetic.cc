// Element-wise ops, biases and softmax.

#include "common/broadcast.h"
#include "formula/evaluator.h"

namespace tuned {
namespace {

// An exponential costs about as much as moving four elements.
constexpr int64_t kCostlyGrain = kGrainElements / 4;

// The base of kernels without attributes.
class PlainKernel {
 public:
  PlainKernel(const od::Node& /*node*/, const Context& context) : routines_(context.elementwise) {}

 protected:
  const ElementwiseRoutines& routines_;
};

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

struct Softmax : PlainKernel {
  using PlainKernel::PlainKernel;

  void operator()(od::Call& call, od::In<float> logits) const {
    od::Require(logits.rank() >= 1, "logits must have rank 1 or more, but is a scalar");
    const int64_t width = logits.dims().back();
    const od::Out<float> y = call.Output<float>(0, logits.dims(), od::Reuse(0));
    if (y.size() == 0) return;
    call.ParallelFor(y.size() / width, CeilDiv(kCostlyGrain, width), [&](int64_t row, int64_t end) {
      routines_.softmax(&logits[row * width], &y[row * width], end - row, width);
    });
  }
};

struct SoftmaxCrossEntropy : PlainKernel {
  using PlainKernel::PlainKernel;

  void operator()(od::Call& call, od::In<float> features, od::In<float> labels) const {
    const od::DimVector dims = common::BroadcastDims(features.dims(), labels.dims());
    od::Require(dims.size() == 2,
                "features and labels must broadcast to a matrix, but have shapes ", features.dims(),
                " and ", labels.dims());
    const od::Out<float> losses = call.Output<float>(0, od::DimVector{dims[0]});
    const od::Out<float> gradient = call.Output<float>(1, dims);
    if (gradient.size() == 0) return std::fill(losses.begin(), losses.end(), 0.F);
    const float* logits = Expand(call, features, dims);
    const float* wanted = Expand(call, labels, dims);
    const int64_t width = dims[1];
    call.ParallelFor(dims[0], CeilDiv(kCostlyGrain, width), [&](int64_t row, int64_t end) {
      for (int64_t at = row * width; row < end; ++row, at += width) {
        losses[row] = routines_.cross_entropy(logits + at, wanted + at, &gradient[at], width);
      }
    });
  }

  static const float* Expand(const od::Call& call, od::In<float> x, od::Dims dims) {
    if (x.size() == od::Product(dims)) return x.data();
    const int64_t rows = common::AlignedSize(x.dims(), 2, 0);
    const int64_t cols = common::AlignedSize(x.dims(), 2, 1);
    const std::span<float> matrix = call.Scratch<float>(od::Product(dims));
    for (int64_t i = 0; i < std::ssize(matrix); ++i) {
      matrix[i] = x[i / dims[1] % rows * cols + i % cols];
    }
    return matrix.data();
  }
};

}  // namespace

void SumRows(const od::Call& call, const Context& context, const float* x, int64_t rows, float* y,
             int64_t width) {
  constexpr int64_t kMaxBands = 64;
  constexpr int64_t kMinBandRows = 64;
  const auto sum_rows = [&](const float* first, int64_t count, float* sums, int64_t cols) {
    std::fill_n(sums, cols, 0.F);
    context.elementwise.add_rows(first, count, width, sums, cols);
  };
  if (width == 0) return;
  // A tall matrix is first cut down to one row for each band.
  const int64_t band =
      std::max({CeilDiv(kGrainElements, width), CeilDiv(rows, kMaxBands), kMinBandRows});
  if (rows >= 2 * band) {
    float* sums = call.Scratch<float>(CeilDiv(rows, band) * width).data();
    call.ParallelFor(rows, band, [&](int64_t begin, int64_t end) {
      sum_rows(x + begin * width, end - begin, sums + begin / band * width, width);
    });
    x = sums;
    rows = CeilDiv(rows, band);
  }
  const int64_t grain = CeilDiv(kGrainElements, (rows + 1) * kMaxLanes) * kMaxLanes;
  call.ParallelFor(width, grain, [&](int64_t begin, int64_t end) {
    sum_rows(x + begin, rows, y + begin, end - begin);
  });
}

void RegisterElementwise(od::Plugin& plugin, const Context& context) {
  for (const char* op : Formula::Ops()) plugin.KernelWith<Evaluator>(op, {kFloat32}, &context);
  plugin.KernelWith<BiasAdd>("BiasAdd", {kFloat32}, &context);

  plugin.KernelWith<BiasAddGrad>("BiasAddGrad", {kFloat32}, &context);
  plugin.KernelWith<Softmax>("Softmax", {kFloat32}, &context);
  plugin.KernelWith<SoftmaxCrossEntropy>("SoftmaxCrossEntropyWithLogits", {kFloat32}, &context);
}

}  // namespace tuned
