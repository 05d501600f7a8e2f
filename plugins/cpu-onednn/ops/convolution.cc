#include "ops/convolution.h"

#include <cmath>

#include "channels_last.h"
#include "common/convolution.h"
#include "convolvers/volume.h"
#include "narrow/widening.h"

namespace tuned {
namespace {

using od::WindowGeometry;

// Measured with oneDNN 2.6. It needs many images to keep the threads busy and to repay packing the
// filter, and many channels to fill its vectors. Our forward pass is as fast, and packs nothing.
bool OneDnnIsFaster(Pass pass, const WindowGeometry& g) {
  const bool is_strided = g.rows.stride * g.cols.stride > 1;
  if (IsDepthwise(g) || HasSmallMultiplier(g)) return false;
  if (pass == Pass::kInputGradient && is_strided) {
    const int64_t work = g.batch * g.rows.output * g.cols.output * FilterFloats(g);
    const bool is_usual =
        std::max(g.rows.stride, g.cols.stride) == 2 && std::max(g.rows.window, g.cols.window) <= 7;
    return is_usual && g.in_channels >= 16 && work >= kGrainMultiplyAdds;
  }
  if (pass != Pass::kForward && g.groups > 1) return true;
  if (pass == Pass::kForward || (pass == Pass::kFilterGradient && is_strided)) return false;
  return g.batch >= 8 && g.in_channels >= 16;
}

// False if an element is not finite, and also if their sum overflows.
bool HasFiniteSum(const Context& context, od::Tensor x) {
  if (x.dtype() == OD_FLOAT32)
    return std::isfinite(context.elementwise.sum(od::In<float>(x).data(), x.size()));
  std::array<float, 1024> floats;
  float sum = 0;
  for (int64_t i = 0; i < x.size(); i += std::ssize(floats)) {
    const int64_t count = std::min(std::ssize(floats), x.size() - i);
    context.conversions.widen[x.dtype()](x.bytes() + i * od::SizeOf(x.dtype()), floats.data(),
                                         count);
    sum += context.elementwise.sum(floats.data(), count);
  }
  return std::isfinite(sum);
}

WindowGeometry InChannelsLast(WindowGeometry geometry) {
  geometry.channels_first = false;
  return geometry;
}

// That of the forward op, for any op of the two families.
class GeometryOf : public od::Window {
 public:
  explicit GeometryOf(const od::Node& node)
      : Window(node), is_depthwise_(node.op().starts_with("Depthwise")) {}

  bool is_depthwise() const { return is_depthwise_; }
  WindowGeometry operator()(od::Dims images, od::Dims filter) const {
    return is_depthwise_ ? Depthwise(images, filter) : Conv(images, filter);
  }

 private:
  bool is_depthwise_;
};

class InputGradient {
 public:
  InputGradient(const od::Node& node, const Context& context)
      : context_(context), geometry_of_(node), convolvers_(context, Pass::kInputGradient) {}

  void operator()(od::Call& call, od::Tensor sizes, od::Tensor filter, od::Tensor dy) {
    const WindowGeometry g = geometry_of_(ReadInputSizes(sizes, filter, dy), filter.dims());
    g.RequireOutput(dy.dims(), "out_backprop");
    OutputAsFloats(call, context_, g.InputDims(), [&](od::Out<float> dx) {
      Compute(call, g, Widened(call, context_, filter), Widened(call, context_, dy), dx);
    });
  }

 private:
  void Compute(const od::Call& call, const WindowGeometry& g, od::In<float> filter,
               od::In<float> dy, od::Out<float> dx) {
    if (dx.size() == 0 || dy.size() == 0) return std::fill(dx.begin(), dx.end(), 0.F);
    const ChannelsLast layout(call, context_, g.channels_first);
    layout.Write(dx, [&](float* result) {
      convolvers_.For(InChannelsLast(g), filter)
          .Run(call, {{layout.Read(dy), g.out_channels}, filter.data(), {result, g.in_channels}});
    });
  }

  // Conv2D's `input_sizes` may hold the height and the width alone.
  od::Dims4 ReadInputSizes(od::Tensor sizes, od::Tensor filter, od::Tensor dy) const {
    if (geometry_of_.is_depthwise() || sizes.rank() != 1 || sizes.size() != 2)
      return od::ReadDims4(sizes, "input_sizes");
    filter.RequireRank(4, "filter");
    dy.RequireRank(4, "out_backprop");
    const int64_t height = sizes.Index(0);
    const int64_t width = sizes.Index(1);
    od::Require(height >= 0 && width >= 0, "input_sizes must not be negative");
    if (geometry_of_.channels_first()) return {dy.dim(0), filter.dim(2), height, width};
    return {dy.dim(0), height, width, filter.dim(2)};
  }

  const Context& context_;
  GeometryOf geometry_of_;
  Convolvers convolvers_;
};

class FilterGradient {
 public:
  FilterGradient(const od::Node& node, const Context& context)
      : context_(context), geometry_of_(node), convolvers_(context, Pass::kFilterGradient) {}

  void operator()(od::Call& call, od::Tensor x, od::Tensor sizes, od::Tensor dy) {
    const od::Dims4 filter = od::ReadDims4(sizes, "filter_sizes");
    const WindowGeometry g = geometry_of_(x.dims(), filter);
    g.RequireOutput(dy.dims(), "out_backprop");
    OutputAsFloats(call, context_, filter, [&](od::Out<float> result) {
      Compute(call, g, Widened(call, context_, x), Widened(call, context_, dy), result);
    });
  }

 private:
  void Compute(const od::Call& call, const WindowGeometry& g, od::In<float> x, od::In<float> dy,
               od::Out<float> result) {
    if (x.size() == 0 || dy.size() == 0) return std::fill(result.begin(), result.end(), 0.F);
    const ChannelsLast layout(call, context_, g.channels_first);
    const Convolver::Operands operands{
        {layout.Read(x), g.in_channels}, layout.Read(dy), {result.data(), g.out_channels}};
    convolvers_.For(InChannelsLast(g)).Run(call, operands);
    // The result is smaller than dy, and finite only if dy is.
    if (common::HasPadding(g) && !HasFiniteSum(context_, od::Tensor(result)) &&
        !HasFiniteSum(context_, dy))
      MakeTermwiseFilterGradient(context_, InChannelsLast(g))->Run(call, operands);
  }

  const Context& context_;
  GeometryOf geometry_of_;
  Convolvers convolvers_;
};

}  // namespace

Convolver& Convolvers::For(const WindowGeometry& geometry, std::optional<od::Tensor> filter) {
  const Choices& choices = choices_.Get(geometry, [&] {
    Choices made{.own = MakeOwnConvolver(context_, pass_, geometry)};
    if (context_.UsesOneDnn(OneDnnIsFaster(pass_, geometry)))
      made.onednn = MakeOneDnnConvolver(context_, pass_, geometry);
    return made;
  });
  return choices.onednn != nullptr && (!filter || IsFinite(*filter)) ? *choices.onednn
                                                                     : *choices.own;
}

bool Convolvers::IsFinite(od::Tensor filter) {
  const uint64_t stamp = od::Call::Stamp(filter);
  if (checked_stamp_ != stamp) filter_is_finite_ = HasFiniteSum(context_, filter);
  checked_stamp_ = stamp;
  return filter_is_finite_;
}

Convolution::Convolution(const od::Node& node, const Context& context)
    : Convolution(node, context, Fused()) {}

Convolution::Convolution(const od::Node& node, const Context& context, Fused fused)
    : context_(context),
      fused_(std::move(fused)),
      window_(node),
      is_depthwise_(node.op() == "DepthwiseConv2dNative"),
      convolvers_(context, Pass::kForward),
      pairs_(context) {}

WindowGeometry Convolution::Resolve(od::Dims images, od::Dims filter) const {
  const auto [above, below, left, right] = fused_.margins;
  od::DimVector padded(images);
  if (images.size() == 4) padded[1] += above + below, padded[2] += left + right;
  WindowGeometry g =
      is_depthwise_ ? window_.Depthwise(padded, filter) : window_.Conv(padded, filter);
  const auto move_to_padding = [](od::WindowAxis& axis, int64_t before, int64_t after) {
    axis.input -= before + after;
    axis.pad_before += before;
    axis.pad_after += after;
  };
  move_to_padding(g.rows, above, below);
  move_to_padding(g.cols, left, right);
  return g;
}

od::DimVector Convolution::Prepare(const od::Call& call, od::Dims images) {
  const od::Tensor filter = call.input(fused_.filter);
  const WindowGeometry& g = geometry_ = Resolve(images, filter.dims());
  // Unlike padding, the zeros of a Pad are terms of the sums.
  if (fused_.margins != Fused().margins && !convolvers_.IsFinite(filter))
    od::Decline("the filter is not finite");
  if (!fused_.prologue.empty() && !IsPointwise(g)) od::Decline("the filter is not 1x1");
  fused_.prologue.Prepare(call, images, g.in_channels);
  return fused_.result.Prepare(call, g.OutputDims(), g.out_channels);
}

void Convolution::Run(const od::Call& call, Rows<const float> x, Rows<float> y) {
  const WindowGeometry& g = geometry_;
  const od::Tensor filter = call.input(fused_.filter);
  const int64_t pixels = g.batch * g.rows.output * g.cols.output;
  if (pixels == 0 || g.out_channels == 0) return;
  if (od::Product(g.InputDims()) == 0)
    return fused_.result.FillWithZeros(y, pixels, g.out_channels);
  if (!pairs_.Suits(g, filter))
    return convolvers_.For(InChannelsLast(g), filter).Run(call, OperandsFor(call, x, y));
  pairs_.Run(call, InChannelsLast(g), filter,
             {x,
              nullptr,
              y,
              {fused_.prologue, fused_.result.epilogue},
              pairs_.MultipliesPadding(g) && convolvers_.IsFinite(filter)});
}

Convolver::Operands Convolution::OperandsFor(const od::Call& call, Rows<const float> x,
                                             Rows<float> y) {
  const od::Tensor filter = call.input(fused_.filter);
  Convolver::Operands operands{x,
                               nullptr,
                               y,
                               {fused_.prologue, fused_.result.epilogue},
                               IsDepthwise(geometry_) && convolvers_.IsFinite(filter)};
  if (x.first != nullptr && pairs_.Suits(geometry_, filter))
    return pairs_.InWords(call, geometry_, filter, operands);
  operands.second = Widened(call, context_, filter).data();
  return operands;
}

uint64_t Convolution::Reusable() const {
  const WindowGeometry& g = geometry_;
  const uint64_t addend = fused_.result.Reusable({fused_.images, fused_.filter});
  if (addend == 0 || !IsPointwise(g) || fused_.prologue.Reads(std::countr_zero(addend))) return 0;
  const int64_t pixels = g.batch * g.rows.output * g.cols.output;
  return MayOverwriteAddend(context_, pixels, g.out_channels, g.in_channels,
                            fused_.result.epilogue.in_registers())
             ? addend
             : 0;
}

void Convolution::operator()(od::Call& call) {
  const od::Tensor x = call.input(fused_.images);
  const od::DimVector dims = Prepare(call, x.dims());
  const WideOutput y(call, call.Output(0, dims, Reusable()));
  if (y.size() == 0) return;
  const ChannelsLast layout(call, context_, geometry_.channels_first);
  layout.Write(y, [&](float* result) {
    Run(call,
        {x.size() > 0 ? layout.Read(Widened(call, context_, x)) : nullptr, geometry_.in_channels},
        {result, geometry_.out_channels});
  });
  y.Finish(call, context_);
}

void RegisterConvolution(od::Plugin& plugin, const Context& context) {
  for (const char* op : {"Conv2D", "DepthwiseConv2dNative"})
    plugin.KernelWith<Convolution>(op, {kAnyFloat}, &context);
  plugin.KernelWith<Convolution3D>("Conv3D", {kAnyFloat}, &context);
  plugin.KernelWith<GeneralConvolution>("Conv", {kAnyFloat}, &context);
  for (const char* op : {"Conv2DBackpropInput", "DepthwiseConv2dNativeBackpropInput"})
    plugin.KernelWith<InputGradient>(op, {kAnyFloat}, &context);
  for (const char* op : {"Conv2DBackpropFilter", "DepthwiseConv2dNativeBackpropFilter"})
    plugin.KernelWith<FilterGradient>(op, {kAnyFloat}, &context);
}

}  // namespace tuned
