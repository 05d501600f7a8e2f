// The fused ops that TensorFlow's tools for inference write.
#include "common/fused_ops.h"
#include "drivers/convolve_volume.h"
#include "drivers/product.h"

namespace portable {
namespace {

template <class T>
void ApplyTail(od::Call& call, const common::FusedTail& tail, od::Dims dims, size_t channel_axis,
               const ResultAs<T>& y) {
  tail.Apply(
      call, dims, channel_axis, [&](od::Tensor x) { return ElementsAs<T>(call, x); }, y.data());
  y.Finish();
}

class FusedMatMul {
 public:
  explicit FusedMatMul(const od::Node& node)
      : tail_(node),
        transpose_a_(node.Bool("transpose_a")),
        transpose_b_(node.Bool("transpose_b")) {}

  void operator()(od::Call& call, od::Tensor a, od::Tensor b) const {
    const auto [rows, columns, depth] = common::FusedProductSizes(a, transpose_a_, b, transpose_b_);
    const auto dims = Sizes(rows, columns);
    const ResultAs<float> y(call, call.Output(0, dims));
    if (y.size() > 0) {
      MultiplyBatch(call, OD_FLOAT32, 1, {rows, columns, depth}, {Widen(call, a), transpose_a_},
                    {Widen(call, b), transpose_b_}, y.data());
    }
    ApplyTail(call, tail_, dims, 1, y);
  }

 private:
  common::FusedTail tail_;
  bool transpose_a_;
  bool transpose_b_;
};

// Sets `y` to the convolution of NHWC images, with the channels where `g` has them.
template <class T>
void Convolve(od::Call& call, const od::WindowGeometry& g, const T* x, od::Tensor filter,
              const ResultAs<T>& y) {
  if (y.size() == 0) return;
  T* sums = g.channels_first ? call.Scratch<T>(y.size()).data() : y.data();
  ZeroBytes(call, sums, y.size() * sizeof(T));
  ConvolveVolume<T>(call, Volume(g), filter.dims(), common::Goal::kOutput,
                    {x, ElementsAs<T>(call, filter), nullptr, sums});
  if (!g.channels_first) return;
  Permute(call, Sizes(g.batch, g.rows.output * g.cols.output, g.out_channels), Sizes(0, 2, 1),
          sizeof(T), sums, y.data());
}

class FusedConvolution {
 public:
  explicit FusedConvolution(const od::Node& node) : window_(node), tail_(node) {}

  void operator()(od::Call& call, od::Tensor images, od::Tensor filter) const {
    const od::WindowGeometry g = window_.Conv(images.dims(), filter.dims());
    WithReal(images.dtype(), [&]<class T>() {
      const ResultAs<T> y(call, call.Output(0, g.OutputDims()));
      Convolve(call, g, ChannelsLast<T>(call, Volume(g), images), filter, y);
      ApplyTail(call, tail_, g.OutputDims(), g.channels_first ? 1 : 3, y);
    });
  }

 private:
  od::Window window_;
  common::FusedTail tail_;
};

class PaddedConvolution {
 public:
  explicit PaddedConvolution(const od::Node& node) : window_(node), head_(node) {}

  void operator()(od::Call& call, od::Tensor images) const {
    const od::Tensor filter = call.input(head_.filter_input());
    const od::Dims4 padded = head_.Resolve(call);
    const od::WindowGeometry g = window_.Conv(padded, filter.dims());
    WithReal(images.dtype(), [&]<class T>() {
      const ResultAs<T> y(call, call.Output(0, g.OutputDims()));
      Convolve(call, g, head_.Apply(call, ElementsAs<T>(call, images), padded), filter, y);
      y.Finish();
    });
  }

 private:
  od::Window window_;
  common::FusedHead head_;
};

}  // namespace

void RegisterFused(od::Plugin& plugin) {
  plugin.Kernel<FusedMatMul>("_FusedMatMul");
  plugin.Kernel<FusedConvolution>("_FusedConv2D");
  plugin.Kernel<PaddedConvolution>("FusedPadConv2D");
  plugin.Kernel<PaddedConvolution>("FusedResizeAndPadConv2D");
}

}  // namespace portable
