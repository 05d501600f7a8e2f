#include "convolution.h"

#include "channels_last.h"

namespace tuned {
namespace {

using common::WindowGeometry;

Pass PassOf(std::string_view op) {
  if (op == "Conv2DBackpropInput") return Pass::kInputGradient;
  return op == "Conv2DBackpropFilter" ? Pass::kFilterGradient : Pass::kForward;
}

// The input's gradient is a convolution too: of the output's gradient, spread out by the strides,
// with the filter turned around.
WindowGeometry Reversed(WindowGeometry g) {
  std::swap(g.in_channels, g.out_channels);
  for (common::WindowAxis* axis : {&g.rows, &g.cols}) {
    std::swap(axis->input, axis->output);
    axis->pad_before = (axis->window - 1) * axis->dilation - axis->pad_before;
    axis->stride = 1;
  }
  return g;
}

std::unique_ptr<Convolver> MakeOwnConvolver(const Context& context, Pass pass,
                                            const WindowGeometry& g,
                                            std::array<int64_t, 2> spread = {1, 1}) {
  if (spread[0] * spread[1] == 1 && SuitsWinograd(g))
    return MakeWinogradConvolver(context, pass, g);
  return MakeDirectConvolver(context, pass, g, spread);
}

class InputGradient : public Convolver {
 public:
  InputGradient(const Context& context, const WindowGeometry& geometry)
      : context_(context),
        geometry_(geometry),
        reversed_(MakeOwnConvolver(context, Pass::kForward, Reversed(geometry),
                                   {geometry.rows.stride, geometry.cols.stride})) {}

  void Run(const od::Call& call, const float* dy, const float* filter, float* dx,
           Epilogue /*epilogue*/, PackedWeights* /*weights*/) const override {
    const WindowGeometry& g = geometry_;
    const int64_t taps = g.rows.window * g.cols.window;
    const int64_t tap_floats = FilterFloats(g) / taps;
    const int64_t in = g.in_channels / g.groups;
    const int64_t out = g.out_channels / g.groups;
    float* turned = call.Scratch<float>(FilterFloats(g)).data();
    call.ParallelFor(taps, CeilDiv(kGrainElements, tap_floats), [&](int64_t tap, int64_t end) {
      for (; tap < end; ++tap) {
        for (int64_t group = 0; group < g.groups; ++group) {
          context_.matrix.transpose(filter + tap * tap_floats + group * out, g.out_channels,
                                    turned + (taps - 1 - tap) * tap_floats + group * in,
                                    g.in_channels, in, out);
        }
      }
    });
    reversed_->Run(call, dy, turned, dx, {}, nullptr);
  }

 private:
  const Context& context_;
  WindowGeometry geometry_;
  std::unique_ptr<Convolver> reversed_;
};

// Measured with oneDNN 2.6. It needs many images to keep the threads busy and to repay packing the
// filter, and many channels to fill its vectors. Our forward pass is as fast, and keeps its filter
// packed.
bool OneDnnIsFaster(Pass pass, const WindowGeometry& g) {
  const bool is_strided = g.rows.stride * g.cols.stride > 1;
  if (pass == Pass::kInputGradient && is_strided) return true;
  if (pass != Pass::kForward && g.groups > 1) return true;
  if (pass == Pass::kForward || SuitsWinograd(g) || (pass == Pass::kFilterGradient && is_strided))
    return false;
  return g.batch >= 8 && g.in_channels >= 16;
}

std::unique_ptr<Convolver> MakeConvolver(const Context& context, Pass pass,
                                         const WindowGeometry& geometry) {
  if (context.UsesOneDnn(OneDnnIsFaster(pass, geometry))) {
    if (auto convolver = MakeOneDnnConvolver(context, pass, geometry)) return convolver;
  }
  if (pass == Pass::kInputGradient) return std::make_unique<InputGradient>(context, geometry);
  return MakeOwnConvolver(context, pass, geometry);
}

}  // namespace

Convolution::Convolution(const od::Node& node, const Context& context, Tail tail, Margins margins)
    : context_(context),
      tail_(std::move(tail)),
      margins_(margins),
      weights_(*context.packed),
      window_(node),
      pass_(PassOf(node.op())),
      is_depthwise_(node.op() == "DepthwiseConv2dNative") {}

WindowGeometry Convolution::ResolveForward(od::Dims x, od::Dims filter) const {
  const auto [above, below, left, right] = margins_;
  od::DimVector padded(x);
  if (x.size() == 4) padded[1] += above + below, padded[2] += left + right;
  WindowGeometry g =
      is_depthwise_ ? window_.Depthwise(padded, filter) : window_.Conv(padded, filter);
  const auto move_to_padding = [](common::WindowAxis& axis, int64_t before, int64_t after) {
    axis.input -= before + after;
    axis.pad_before += before;
    axis.pad_after += after;
  };
  move_to_padding(g.rows, above, below);
  move_to_padding(g.cols, left, right);
  return g;
}

// `input_sizes` may hold the height and the width alone.
common::Dims4 Convolution::ReadInputSizes(const od::Call& call) const {
  const od::Tensor sizes = call.input(0);
  if (sizes.rank() != 1 || sizes.size() != 2) return common::ReadDims4(sizes, "input_sizes");
  call.input(1).RequireRank(4, "filter");
  call.input(2).RequireRank(4, "out_backprop");
  const int64_t batch = call.input(2).dim(0);
  const int64_t channels = call.input(1).dim(2);
  const int64_t height = sizes.Index(0);
  const int64_t width = sizes.Index(1);
  od::Require(height >= 0 && width >= 0, "input_sizes must not be negative");
  if (window_.channels_first()) return {batch, channels, height, width};
  return {batch, height, width, channels};
}

void Convolution::operator()(od::Call& call) {
  if (pass_ == Pass::kForward) {
    const WindowGeometry g = ResolveForward(call.input(0).dims(), call.input(1).dims());
    weights_.See(call.input(1));
    tail_.Run(call, g.OutputDims(), [&](Tail::Target y) {
      Compute(call, g, call.input(0), call.input(1), y.tensor, y.epilogue);
    });
  } else if (pass_ == Pass::kInputGradient) {
    const WindowGeometry g = window_.Conv(ReadInputSizes(call), call.input(1).dims());
    g.RequireOutput(call.input(2).dims(), "out_backprop");
    Compute(call, g, call.input(2), call.input(1), call.Output(0, g.InputDims()));
  } else {
    const common::Dims4 filter = common::ReadDims4(call.input(1), "filter_sizes");
    const WindowGeometry g = window_.Conv(call.input(0).dims(), filter);
    g.RequireOutput(call.input(2).dims(), "out_backprop");
    Compute(call, g, call.input(0), call.input(2), call.Output(0, filter));
  }
}

void Convolution::Compute(const od::Call& call, WindowGeometry geometry, od::In<float> first,
                          od::In<float> second, od::Out<float> result, Epilogue epilogue) {
  if (result.size() == 0) return;
  if (first.size() == 0 || second.size() == 0) {
    std::fill(result.begin(), result.end(), 0.F);
    const int64_t width = result.dims().back();
    return context_.elementwise.finish_rows(result.data(), epilogue, result.data(),
                                            result.size() / width, width);
  }
  const ChannelsLast layout(call, context_, std::exchange(geometry.channels_first, false));
  const Convolver& convolver =
      *convolvers_.Get(geometry, [&] { return MakeConvolver(context_, pass_, geometry); });
  const float* images = layout.Read(first);
  if (pass_ == Pass::kFilterGradient) {
    convolver.Run(call, images, layout.Read(second), result.data(), {}, nullptr);
  } else {
    layout.Write(result, [&](float* y) {
      convolver.Run(call, images, second.data(), y, epilogue, &weights_);
    });
  }
}

void RegisterConvolutions(od::Plugin& plugin, const Context& context) {
  for (const char* op :
       {"Conv2D", "DepthwiseConv2dNative", "Conv2DBackpropInput", "Conv2DBackpropFilter"}) {
    plugin.KernelWith<Convolution>(op, {kFloat32}, &context);
  }
}

}  // namespace tuned
