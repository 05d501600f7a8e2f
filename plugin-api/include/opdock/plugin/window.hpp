// The geometry of 2-D pooling and convolution, for shape functions and kernels alike.
//
// Build a Window once from the node, and resolve it against each input's dims. A backprop op
// resolves the forward op's dims and calls RequireOutput on the gradient that arrives. Any size may
// be kUnknown, and what depends on it is then unknown too. Nothing here touches the heap.
#pragma once

#include <opdock/plugin/node.hpp>

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <string_view>

namespace od {

using Dims4 = std::array<int64_t, 4>;

struct Interval {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// One spatial axis. Tap t of output o reads input cell Start(o) + t * dilation, if there is one.
struct WindowAxis {
  int64_t input = kUnknown;
  int64_t output = kUnknown;
  int64_t window = kUnknown;  // the number of taps
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  int64_t Start(int64_t o) const { return o * stride - pad_before; }
  // The input cells under window `o`, when there is no dilation.
  Interval Cells(int64_t o) const {
    return {std::clamp<int64_t>(Start(o), 0, input),
            std::clamp<int64_t>(Start(o) + window, 0, input)};
  }
  // The taps of window `o` that fall on the input.
  Interval Taps(int64_t o) const {
    const auto first_from = [&](int64_t cell) {
      return std::clamp<int64_t>((cell - Start(o) + dilation - 1) / dilation, 0, window);
    };
    return {first_from(0), first_from(input)};
  }

  friend bool operator==(const WindowAxis&, const WindowAxis&) = default;
};

// A window resolved against one input.
struct WindowGeometry {
  bool channels_first = false;  // NCHW rather than NHWC
  int64_t batch = kUnknown;
  int64_t in_channels = kUnknown;
  int64_t out_channels = kUnknown;
  // Output channels of group g read only the input channels of group g. Pooling and depthwise
  // convolution have one group for each input channel.
  int64_t groups = kUnknown;
  WindowAxis rows;
  WindowAxis cols;

  Dims4 InputDims() const { return Arrange(rows.input, cols.input, in_channels); }
  Dims4 OutputDims() const { return Arrange(rows.output, cols.output, out_channels); }

  // Fails unless `dims` are those of the forward op's output. `what` names the argument.
  void RequireOutput(Dims dims, std::string_view what) const {
    const Dims4 wanted = OutputDims();
    const auto agree = [](int64_t a, int64_t b) {
      return a == b || a == kUnknown || b == kUnknown;
    };
    Require(std::equal(dims.begin(), dims.end(), wanted.begin(), wanted.end(), agree), what,
            " must have the shape of the forward output, ", Dims(wanted), ", but has shape ", dims);
  }

  friend bool operator==(const WindowGeometry&, const WindowGeometry&) = default;

 private:
  Dims4 Arrange(int64_t height, int64_t width, int64_t channels) const {
    return channels_first ? Dims4{batch, channels, height, width}
                          : Dims4{batch, height, width, channels};
  }
};

// For sizes that a kernel reads from a tensor's values, such as `input_sizes`: there -1 is an error
// and must not pass for kUnknown.
inline Dims4 ReadDims4(Tensor sizes, std::string_view what) {
  Require(sizes.rank() == 1 && sizes.size() == 4, what,
          " must be a vector of 4 sizes, but has shape ", sizes.dims());
  const Dims4 dims = {sizes.Index(0), sizes.Index(1), sizes.Index(2), sizes.Index(3)};
  Require(std::ranges::min(dims) >= 0, what, " must not be negative, but is ", Dims(dims));
  return dims;
}

enum class Padding { kValid, kSame, kExplicit };

// The attributes ksize, strides, dilations, padding, explicit_paddings and data_format.
class Window {
 public:
  // Fails with OD_INVALID_ARGUMENT on malformed attributes, and never declines the node.
  explicit Window(const Attrs& node)
      : channels_first_(ParseFormat(node)),
        padding_(ParsePadding(node.Str("padding"))),
        ksize_(ParseSteps(node, "ksize")),
        strides_(ParseSteps(node, "strides")),
        dilations_(ParseSteps(node, "dilations")) {
    ParseExplicitPaddings(node);
  }

  bool channels_first() const { return channels_first_; }
  Padding padding() const { return padding_; }
  // Whether the window keeps to one image and one channel. If not, Pool is OD_UNIMPLEMENTED.
  bool pools_spatially() const {
    return ksize_[0] == 1 && strides_[0] == 1 && ksize_[channel_axis()] == 1;
  }

  WindowGeometry Pool(Dims input) const {
    if (!pools_spatially()) {
      Fail(OD_UNIMPLEMENTED, "pooling across the batch or the channels is not supported: ksize",
           " is ", Dims(ksize_), " and strides is ", Dims(strides_));
    }
    WindowGeometry geometry = Resolve(input, ksize_[row_axis()], ksize_[row_axis() + 1]);
    for (const WindowAxis& axis : {geometry.rows, geometry.cols}) {
      Require(std::max(axis.pad_before, axis.pad_after) < axis.window,
              "explicit_paddings must be smaller than the window, ", Dims(ksize_));
    }
    geometry.groups = geometry.out_channels = geometry.in_channels;
    return geometry;
  }

  // The filter is [height, width, in_channels / groups, out_channels].
  WindowGeometry Conv(Dims input, Dims filter) const {
    WindowGeometry geometry = ResolveFilter(input, filter);
    geometry.out_channels = filter[3];
    Require(filter[2] != 0, "the filter, of shape ", filter, ", has no input channels");
    if (geometry.in_channels == kUnknown || filter[2] == kUnknown) return geometry;
    Require(geometry.in_channels > 0 && geometry.in_channels % filter[2] == 0, "the input has ",
            geometry.in_channels, " channels, which is no positive multiple of the filter's ",
            filter[2]);
    geometry.groups = geometry.in_channels / filter[2];
    Require(filter[3] == kUnknown || filter[3] % geometry.groups == 0, "the filter's ", filter[3],
            " output channels do not divide into ", geometry.groups, " groups");
    return geometry;
  }

  // The filter is [height, width, in_channels, multiplier].
  WindowGeometry Depthwise(Dims input, Dims filter) const {
    WindowGeometry geometry = ResolveFilter(input, filter);
    if (geometry.in_channels == kUnknown) geometry.in_channels = filter[2];
    Require(filter[2] == kUnknown || filter[2] == geometry.in_channels, "the input has ",
            geometry.in_channels, " channels, but the filter has ", filter[2]);
    geometry.groups = geometry.in_channels;
    if (geometry.in_channels != kUnknown && filter[3] != kUnknown) {
      Require(!__builtin_mul_overflow(geometry.in_channels, filter[3], &geometry.out_channels),
              "the filter, of shape ", filter, ", gives too many channels");
    }
    return geometry;
  }

 private:
  // With attributes and window sizes below the first bound and inputs below the second, no sum or
  // product here or in WindowAxis overflows.
  static constexpr int64_t kMaxStep = std::numeric_limits<int32_t>::max();
  static constexpr int64_t kMaxSize = int64_t{1} << 61;

  static bool ParseFormat(const Attrs& node) {
    const std::string_view format = node.Has("data_format") ? node.Str("data_format") : "NHWC";
    Require(format == "NHWC" || format == "NCHW", "data_format must be NHWC or NCHW, but is '",
            format, "'");
    return format == "NCHW";
  }

  static Padding ParsePadding(std::string_view name) {
    if (name == "VALID") return Padding::kValid;
    if (name == "SAME") return Padding::kSame;
    Require(name == "EXPLICIT", "padding must be SAME, VALID or EXPLICIT, but is '", name, "'");
    return Padding::kExplicit;
  }

  static Dims4 ParseSteps(const Attrs& node, std::string_view name) {
    if (!node.Has(name)) return {1, 1, 1, 1};
    const Dims steps = node.Ints(name);
    Require(steps.size() == 4, name, " must have 4 entries, but is ", steps);
    Require(std::ranges::min(steps) > 0 && std::ranges::max(steps) <= kMaxStep, name,
            " must hold positive 32-bit numbers, but is ", steps);
    return {steps[0], steps[1], steps[2], steps[3]};
  }

  void ParseExplicitPaddings(const Attrs& node) {
    const Dims pads = node.Has("explicit_paddings") ? node.Ints("explicit_paddings") : Dims();
    if (padding_ != Padding::kExplicit) {
      Require(pads.empty(), "explicit_paddings must be empty unless padding is EXPLICIT");
      return;
    }
    Require(pads.size() == 8, "explicit_paddings must have 8 entries, but is ", pads);
    Require(std::ranges::min(pads) >= 0 && std::ranges::max(pads) <= kMaxStep,
            "explicit_paddings must hold 32-bit numbers that are not negative, but is ", pads);
    for (const size_t axis : {size_t{0}, channel_axis()}) {
      Require(pads[2 * axis] == 0 && pads[2 * axis + 1] == 0,
              "explicit_paddings must be 0 for the batch and the channels, but is ", pads);
    }
    std::ranges::copy(pads, pads_.begin());
  }

  size_t row_axis() const { return channels_first_ ? 2 : 1; }
  size_t channel_axis() const { return channels_first_ ? 1 : 3; }

  WindowGeometry ResolveFilter(Dims input, Dims filter) const {
    for (const size_t axis : {size_t{0}, channel_axis()}) {
      if (strides_[axis] != 1 || dilations_[axis] != 1) {
        Fail(OD_UNIMPLEMENTED, "strides and dilations must be 1 for the batch and the ",
             "channels, but are ", Dims(strides_), " and ", Dims(dilations_));
      }
    }
    Require(filter.size() == 4, "the filter must have rank 4, but has shape ", filter);
    Require(filter[0] != 0 && filter[1] != 0 && std::max(filter[0], filter[1]) <= kMaxStep,
            "the filter's height and width must be positive 32-bit numbers, but its shape is ",
            filter);
    return Resolve(input, filter[0], filter[1]);
  }

  WindowGeometry Resolve(Dims input, int64_t height, int64_t width) const {
    Require(input.size() == 4, "the input must have rank 4, but has shape ", input);
    Require(std::ranges::max(input) <= kMaxSize, "the input's shape is too large: ", input);
    WindowGeometry geometry;
    geometry.channels_first = channels_first_;
    geometry.batch = input[0];
    geometry.in_channels = input[channel_axis()];
    geometry.rows = ResolveAxis(input, row_axis(), height);
    geometry.cols = ResolveAxis(input, row_axis() + 1, width);
    return geometry;
  }

  WindowAxis ResolveAxis(Dims input, size_t index, int64_t window) const {
    WindowAxis axis{.input = input[index],
                    .window = window,
                    .stride = strides_[index],
                    .dilation = dilations_[index],
                    .pad_before = pads_[2 * index],
                    .pad_after = pads_[2 * index + 1]};
    if (axis.input == kUnknown) return axis;
    if (padding_ == Padding::kSame) axis.output = (axis.input + axis.stride - 1) / axis.stride;
    if (window == kUnknown) return axis;

    const int64_t span = (window - 1) * axis.dilation + 1;
    if (padding_ == Padding::kSame) {
      const int64_t pad = std::max<int64_t>((axis.output - 1) * axis.stride + span - axis.input, 0);
      axis.pad_before = pad / 2;
      axis.pad_after = pad - axis.pad_before;
      return axis;
    }
    const int64_t padded = axis.input + axis.pad_before + axis.pad_after;
    axis.output = (padded - span + axis.stride) / axis.stride;
    Require(axis.output >= 0, "a window of ", span, " cells does not fit axis ", index,
            " of the input, of shape ", input);
    return axis;
  }

  bool channels_first_;
  Padding padding_;
  Dims4 ksize_;
  Dims4 strides_;
  Dims4 dilations_;
  std::array<int64_t, 8> pads_{};
};

}  // namespace od
