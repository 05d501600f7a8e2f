// Softmax, and its cross entropy.

#include <opdock/plugin/broadcast.hpp>
#include "narrow/widening.h"

namespace tuned {
namespace {

// An exponential costs about as much as moving four elements.
constexpr int64_t kCostlyGrain = kGrainElements / 4;

// The base of kernels without attributes.
class PlainKernel {
 public:
  PlainKernel(const od::Node& /*node*/, const Context& context)
      : context_(context), routines_(context.elementwise) {}

 protected:
  const Context& context_;
  const ElementwiseRoutines& routines_;
};

struct Softmax : PlainKernel {
  using PlainKernel::PlainKernel;

  void operator()(od::Call& call, od::Tensor input) const {
    const od::In<float> logits = Widened(call, context_, input);
    od::Require(logits.rank() >= 1, "logits must have rank 1 or more, but is a scalar");
    const int64_t width = logits.dims().back();
    const WideOutput y(call, call.Output(0, logits.dims(), od::Reuse(0)));
    if (y.size() == 0) return;
    call.ParallelFor(y.size() / width, CeilDiv(kCostlyGrain, width), [&](int64_t row, int64_t end) {
      routines_.softmax(&logits[row * width], &y[row * width], end - row, width);
    });
    y.Finish(call, context_);
  }
};

struct SoftmaxCrossEntropy : PlainKernel {
  using PlainKernel::PlainKernel;

  void operator()(od::Call& call, od::In<float> features, od::In<float> labels) const {
    const od::DimVector dims = od::BroadcastDims(features.dims(), labels.dims());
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
    const int64_t rows = od::AlignedSize(x.dims(), 2, 0);
    const int64_t cols = od::AlignedSize(x.dims(), 2, 1);
    const std::span<float> matrix = call.Scratch<float>(od::Product(dims));
    for (int64_t i = 0; i < std::ssize(matrix); ++i) {
      matrix[i] = x[i / dims[1] % rows * cols + i % cols];
    }
    return matrix.data();
  }
};

}  // namespace

void RegisterSoftmax(od::Plugin& plugin, const Context& context) {
  plugin.KernelWith<Softmax>("Softmax", {kAnyFloat}, &context);
  plugin.KernelWith<SoftmaxCrossEntropy>("SoftmaxCrossEntropyWithLogits", {kFloat32}, &context);
}

}  // namespace tuned
