// The fused ops that TensorFlow's tools for inference write: a tuned product, with plain loops
// before and after it.
#include "channels_last.h"
#include "common/fused_ops.h"
#include "narrow/widening.h"
#include "ops/convolution.h"

namespace tuned {
namespace {

void ApplyTail(od::Call& call, const Context& context, const common::FusedTail& tail,
               size_t channel_axis, od::Out<float> y) {
  const auto read = [&](od::Tensor x) { return Widened(call, context, x).data(); };
  tail.Apply(call, y.dims(), channel_axis, read, y.data());
}

class FusedMatMul {
 public:
  FusedMatMul(const od::Node& node, const Context& context)
      : context_(context),
        gemm_(context),
        tail_(node),
        transpose_a_(node.Bool("transpose_a")),
        transpose_b_(node.Bool("transpose_b")) {}

  void operator()(od::Call& call, od::Tensor a, od::Tensor b) {
    const auto [m, n, k] = common::FusedProductSizes(a, transpose_a_, b, transpose_b_);
    const WideOutput c(call, call.Output(0, std::array{m, n}));
    if (c.size() > 0 && k > 0) {
      const Product product{.m = m,
                            .n = n,
                            .k = k,
                            .a = Widened(call, context_, a).data(),
                            .a_rows = {transpose_a_ ? 1 : k},
                            .a_cols = {transpose_a_ ? m : 1},
                            .b_stride = b.dim(1),
                            .b_transposed = transpose_b_,
                            .c = c.data(),
                            .c_stride = n};
      gemm_.Run(call, {.product = product,
                       .absorbed = {kNoFormula, kNoFormula},
                       .weights = b,
                       .a_dtype = a.dtype()});
    } else {
      std::ranges::fill(c, 0.F);
    }
    ApplyTail(call, context_, tail_, 1, c);
    c.Finish(call, context_);
  }

 private:
  const Context& context_;
  Gemm gemm_;
  common::FusedTail tail_;
  bool transpose_a_;
  bool transpose_b_;
};

// _FusedConv2D has a tail, and the other two ops have a head.
class FusedConvolution {
 public:
  FusedConvolution(const od::Node& node, const Context& context)
      : context_(context), window_(node), convolvers_(context, Pass::kForward) {
    if (node.Has("mode")) {
      head_.emplace(node);
    } else {
      tail_.emplace(node);
    }
  }

  void operator()(od::Call& call, od::Tensor images) {
    const od::Tensor filter = call.input(head_ ? head_->filter_input() : 1);
    const od::DimVector dims = head_ ? od::Dims(head_->Resolve(call)) : images.dims();
    od::WindowGeometry g = window_.Conv(dims, filter.dims());
    const WideOutput y(call, call.Output(0, g.OutputDims()));
    const ChannelsLast layout(call, context_, std::exchange(g.channels_first, false));
    if (y.size() > 0 && images.size() > 0) {
      const float* x = layout.Read(Widened(call, context_, images));
      if (head_) x = head_->Apply(call, x, dims);
      const float* weights = Widened(call, context_, filter).data();
      layout.Write(y, [&](float* result) {
        convolvers_.For(g, filter).Run(call,
                                       {{x, g.in_channels}, weights, {result, g.out_channels}});
      });
    } else {
      std::ranges::fill(y, 0.F);
    }
    if (tail_) ApplyTail(call, context_, *tail_, window_.channels_first() ? 1 : 3, y);
    y.Finish(call, context_);
  }

 private:
  const Context& context_;
  od::Window window_;
  Convolvers convolvers_;
  std::optional<common::FusedHead> head_;
  std::optional<common::FusedTail> tail_;
};

}  // namespace

void RegisterFused(od::Plugin& plugin, const Context& context) {
  plugin.KernelWith<FusedMatMul>("_FusedMatMul", {kAnyFloat}, &context);
  for (const char* op : {"_FusedConv2D", "FusedPadConv2D", "FusedResizeAndPadConv2D"})
    plugin.KernelWith<FusedConvolution>(op, {kAnyFloat}, &context);
}

}  // namespace tuned
