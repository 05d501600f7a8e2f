#include "convolution.h"

#include "channels_last.h"

namespace tuned {
namespace {

using common::WindowGeometry;

Pass PassOf(std::string_view op) {
  if (op == "Conv2DBackpropInput") return Pass::kInputGradient;
  return op == "Conv2DBackpropFilter" ? Pass::kFilterGradient : Pass::kForward;
}

bool OneDnnIsFaster(Pass pass, const WindowGeometry& g) {
  if (pass == Pass::kInputGradient && g.rows.stride * g.cols.stride > 1) return true;
  return g.batch >= 8 && g.in_channels / g.groups >= 16;
}

std::unique_ptr<Convolver> MakeConvolver(const Context& context, Pass pass,
                                         const WindowGeometry& geometry) {
  if (context.UsesOneDnn(OneDnnIsFaster(pass, geometry))) {
    if (auto convolver = MakeOneDnnConvolver(context, pass, geometry)) return convolver;
  }
  return MakeDirectConvolver(context, pass, geometry);
}

}  // namespace

Convolution::Convolution(const od::Node& node, const Context& context, Fusion fusion)
    : context_(context),
      fusion_(fusion),
      window_(node),
      pass_(PassOf(node.op())),
      is_depthwise_(node.op() == "DepthwiseConv2dNative") {}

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
    const od::Dims x = call.input(0).dims();
    const od::Dims filter = call.input(1).dims();
    const WindowGeometry g = is_depthwise_ ? window_.Depthwise(x, filter) : window_.Conv(x, filter);
    const Epilogue epilogue = fusion_.Read(call, g.out_channels);
    Compute(call, g, call.input(0), call.input(1), call.Output(0, g.OutputDims()), epilogue);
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
    convolver.Run(call, images, layout.Read(second), result.data(), {});
  } else {
    layout.Write(result,
                 [&](float* y) { convolver.Run(call, images, second.data(), y, epilogue); });
  }
}

void RegisterConvolutions(od::Plugin& plugin, const Context& context) {
  for (const char* op :
       {"Conv2D", "DepthwiseConv2dNative", "Conv2DBackpropInput", "Conv2DBackpropFilter"}) {
    plugin.KernelWith<Convolution>(op, {kFloat32}, &context);
  }
}

}  // namespace tuned
