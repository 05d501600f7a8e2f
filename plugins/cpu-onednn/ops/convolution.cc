#include "ops/convolution.h"

#include <cmath>

#include "channels_last.h"
#include "common/convolution.h"

namespace tuned {
namespace {

using common::WindowGeometry;

Pass PassOf(std::string_view op) {
  if (op == "Conv2DBackpropInput") return Pass::kInputGradient;
  return op == "Conv2DBackpropFilter" ? Pass::kFilterGradient : Pass::kForward;
}

// Measured with oneDNN 2.6. It needs many images to keep the threads busy and to repay packing the
// filter, and many channels to fill its vectors. Our forward pass is as fast, and keeps its filter
// packed.
bool OneDnnIsFaster(Pass pass, const WindowGeometry& g) {
  const bool is_strided = g.rows.stride * g.cols.stride > 1;
  if (pass == Pass::kInputGradient && is_strided) return true;
  if (pass != Pass::kForward && g.groups > 1) return true;
  if (pass == Pass::kForward || (pass == Pass::kFilterGradient && is_strided)) return false;
  return g.batch >= 8 && g.in_channels >= 16;
}

std::unique_ptr<Convolver> MakeConvolver(const Context& context, Pass pass,
                                         const WindowGeometry& geometry) {
  if (context.UsesOneDnn(OneDnnIsFaster(pass, geometry))) {
    if (auto convolver = MakeOneDnnConvolver(context, pass, geometry)) return convolver;
  }
  if (pass == Pass::kInputGradient) return MakeInputGradient(context, geometry);
  return MakeDirectConvolver(context, pass, geometry);
}

// False if an element is not finite, and also if their sum overflows.
bool HasFiniteSum(const Context& context, od::In<float> x) {
  return std::isfinite(context.elementwise.sum(x.data(), x.size()));
}

// The NHWC images with zeros around them.
od::Tensor AddMargins(const od::Call& call, od::In<float> x, const Convolution::Margins& margins) {
  const auto [above, below, left, right] = margins;
  const int64_t height = above + x.dim(1) + below;
  const int64_t width = left + x.dim(2) + right;
  const od::Out<float> padded =
      call.Temporary(OD_FLOAT32, common::Dims4{x.dim(0), height, width, x.dim(3)});
  std::fill(padded.begin(), padded.end(), 0.F);
  const int64_t row_floats = x.dim(2) * x.dim(3);
  for (int64_t row = 0; row * row_floats < x.size(); ++row) {
    const int64_t target_row = row / x.dim(1) * height + above + row % x.dim(1);
    std::copy_n(&x[row * row_floats], row_floats, &padded[(target_row * width + left) * x.dim(3)]);
  }
  return padded;
}

}  // namespace

Convolution::Convolution(const od::Node& node, const Context& context, FusedEpilogue epilogue,
                         Margins margins)
    : context_(context),
      epilogue_(std::move(epilogue)),
      margins_(margins),
      weights_(*context.packed),
      window_(node),
      pass_(PassOf(node.op())),
      is_depthwise_(node.op() == "DepthwiseConv2dNative") {}

WindowGeometry Convolution::ResolveForward(od::Dims x, od::Dims filter, Margins margins) const {
  const auto [above, below, left, right] = margins;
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

bool Convolution::IsFinite(od::In<float> filter) {
  const uint64_t stamp = od::Call::Stamp(filter);
  if (checked_stamp_ != stamp) filter_is_finite_ = HasFiniteSum(context_, filter);
  checked_stamp_ = stamp;
  return filter_is_finite_;
}

void Convolution::Forward(od::Call& call) {
  od::Tensor x = call.input(0);
  const od::Tensor filter = call.input(1);
  WindowGeometry g = ResolveForward(x.dims(), filter.dims(), margins_);
  // Unlike padding, the zeros of a Pad are terms of the sums.
  if (margins_ != Margins() && !IsFinite(filter)) {
    x = AddMargins(call, x, margins_);
    g = ResolveForward(x.dims(), filter.dims(), Margins());
  }
  weights_.See(filter);
  epilogue_.Run(call, g.OutputDims(), [&](FusedEpilogue::Target y) {
    Compute(call, g, x, filter, y.tensor, y.epilogue);
  });
}

void Convolution::operator()(od::Call& call) {
  if (pass_ == Pass::kForward) {
    Forward(call);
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
    return context_.elementwise.apply_epilogue(result.data(), epilogue, result.data(),
                                               result.size() / width, width);
  }
  const ChannelsLast layout(call, context_, std::exchange(geometry.channels_first, false));
  const Convolver& convolver =
      *convolvers_.Get(geometry, [&] { return MakeConvolver(context_, pass_, geometry); });
  const float* images = layout.Read(first);
  const bool is_padded = common::HasPadding(geometry);
  if (pass_ == Pass::kFilterGradient) {
    const float* dy = layout.Read(second);
    convolver.Run(call, images, dy, result.data(), {}, nullptr);
    // The result is smaller than dy, and finite only if dy is.
    if (is_padded && !HasFiniteSum(context_, od::Tensor(result)) &&
        !HasFiniteSum(context_, second)) {
      MakeTermwiseConvolver(context_, pass_, geometry)
          ->Run(call, images, dy, result.data(), {}, nullptr);
    }
    return;
  }
  const bool multiplies_zeros = is_padded || pass_ == Pass::kInputGradient;
  layout.Write(result, [&](float* y) {
    if (multiplies_zeros && !IsFinite(second)) {
      MakeTermwiseConvolver(context_, pass_, geometry)
          ->Run(call, images, second.data(), y, epilogue, nullptr);
    } else {
      convolver.Run(call, images, second.data(), y, epilogue, &weights_);
    }
  });
}

void RegisterConvolution(od::Plugin& plugin, const Context& context) {
  for (const char* op :
       {"Conv2D", "DepthwiseConv2dNative", "Conv2DBackpropInput", "Conv2DBackpropFilter"}) {
    plugin.KernelWith<Convolution>(op, {kFloat32}, &context);
  }
}

}  // namespace tuned
