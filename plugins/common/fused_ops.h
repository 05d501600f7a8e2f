// The steps before and after the product, in the fused ops that TensorFlow's tools for inference
// write. T is float or double.
#pragma once

#include <cmath>
#include <numbers>
#include <opdock/plugin/node.hpp>

#include "common/arguments.h"

namespace common {

// The rows and the columns of _FusedMatMul's product, and the number of terms in each element.
inline std::array<int64_t, 3> FusedProductSizes(od::Tensor a, bool transpose_a, od::Tensor b,
                                                bool transpose_b) {
  a.RequireRank(2, "a");
  b.RequireRank(2, "b");
  const int64_t depth = a.dim(transpose_a ? 0 : 1);
  od::Require(depth == b.dim(transpose_b ? 1 : 0), "the inner sizes of shapes ", a.dims(), " and ",
              b.dims(), " differ");
  return {a.dim(transpose_a ? 1 : 0), b.dim(transpose_b ? 0 : 1), depth};
}

// What the attribute fused_ops lists: BiasAdd or FusedBatchNorm, then perhaps Add, and then perhaps
// an activation. Their arguments are the inputs from 2 on.
class FusedTail {
 public:
  explicit FusedTail(const od::Node& node)
      : epsilon_(node.Float("epsilon")), alpha_(node.Float("leakyrelu_alpha")) {
    if (node.Has("filter_format") && node.Str("filter_format") != "HWIO")
      od::Decline("the filter_format must be HWIO");
    std::span<const od::String> ops = node.Strs("fused_ops");
    const auto take = [&](std::string_view op) {
      if (ops.empty() || ops[0].view() != op) return false;
      ops = ops.subspan(1);
      return true;
    };
    normalizes_ = take("FusedBatchNorm");
    if (!normalizes_ && !take("BiasAdd"))
      od::Decline("fused_ops must begin with BiasAdd or FusedBatchNorm");
    adds_ = take("Add") || take("AddV2");
    for (size_t i = 1; i < kActivations.size() && activation_ == kNone; ++i) {
      if (take(kActivations[i])) activation_ = static_cast<Activation>(i);
    }
    if (!ops.empty()) od::Decline("fused_ops cannot go on with ", ops[0].view());
    const int wanted = (normalizes_ ? 4 : 1) + (adds_ ? 1 : 0);
    od::Require(node.input_count() == 2 + wanted, "fused_ops needs ", wanted,
                " arguments, but there are ", node.input_count() - 2);
  }

  // Changes the product `y`, of shape `dims`, in place. `read(tensor)` gives an input's elements.
  template <class T, class Read>
  void Apply(od::Call& call, od::Dims dims, size_t channel_axis, const Read& read, T* y) const {
    const int64_t channels = dims[channel_axis];
    const auto vector = [&](int input) -> const T* {
      RequireDims(call.input(input), dims.subspan(channel_axis, 1), "each vector in args");
      return read(call.input(input));
    };
    const T* shift = vector(normalizes_ ? 3 : 2);
    const T* mean = normalizes_ ? vector(4) : nullptr;
    const T* scale = normalizes_ ? Scales(call, vector(2), vector(5), channels) : nullptr;
    const od::Tensor last = call.input(call.input_count() - 1);
    if (adds_) RequireDims(last, dims, "the addend");
    const T* addend = adds_ ? read(last) : nullptr;
    if (od::Product(dims) == 0) return;

    // A row is the channels of one pixel, or the pixels of one channel.
    const bool is_pixel = channel_axis + 1 == dims.size();
    const int64_t width = od::Product(dims.subspan(is_pixel ? channel_axis : channel_axis + 1));
    constexpr int64_t kChunk = 1 << 14;
    call.ParallelFor(
        od::Product(dims) / width, 1 + kChunk / width, [&](int64_t begin, int64_t end) {
          for (int64_t row = begin; row < end; ++row) {
            T* values = y + row * width;
            const auto shift_row = [&](const auto& channel) {
              if (normalizes_) {
                Map(values, width,
                    [&](T x, int64_t i) { return (x - mean[channel(i)]) * scale[channel(i)]; });
              }
              Map(values, width, [&](T x, int64_t i) { return x + shift[channel(i)]; });
            };
            if (is_pixel) {
              shift_row([](int64_t i) { return i; });
            } else {
              shift_row([channel = row % channels](int64_t /*i*/) { return channel; });
            }
            if (adds_)
              Map(values, width, [&](T x, int64_t i) { return x + addend[row * width + i]; });
          }
          Activate(y + begin * width, (end - begin) * width);
        });
  }

 private:
  enum Activation : uint8_t {
    kNone,
    kRelu,
    kRelu6,
    kLeakyRelu,
    kElu,
    kTanh,
    kSigmoid,
    kGelu,
    kTanhGelu
  };
  static constexpr std::array kActivations = {
      "", "Relu", "Relu6", "LeakyRelu", "Elu", "Tanh", "Sigmoid", "GeluExact", "GeluApproximate"};

  template <class T, class Function>
  static void Map(T* values, int64_t count, const Function& function) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) values[i] = function(values[i], i);
  }

  template <class T>
  const T* Scales(od::Call& call, const T* gamma, const T* variance, int64_t channels) const {
    T* scales = call.Scratch<T>(channels).data();
    for (int64_t c = 0; c < channels; ++c) scales[c] = gamma[c] / std::sqrt(variance[c] + epsilon_);
    return scales;
  }

  template <class T>
  void Activate(T* values, int64_t count) const {
    const auto map = [&](const auto& function) {
      Map(values, count, [&](T x, int64_t /*i*/) -> T { return function(x); });
    };
    constexpr T kRootOfHalf = std::numbers::sqrt2_v<T> / 2;
    constexpr T kRootOf2OverPi = std::numbers::sqrt2_v<T> * std::numbers::inv_sqrtpi_v<T>;
    switch (activation_) {
      case kNone: return;
      case kRelu: return map([](T x) { return x < 0 ? 0 : x; });
      case kRelu6: return map([](T x) { return std::min<T>(x < 0 ? 0 : x, 6); });
      case kLeakyRelu: return map([alpha = alpha_](T x) { return x < 0 ? x * alpha : x; });
      case kElu: return map([](T x) { return x < 0 ? std::expm1(x) : x; });
      case kTanh: return map([](T x) { return std::tanh(x); });
      case kSigmoid: return map([](T x) { return 1 / (1 + std::exp(-x)); });
      case kGelu: return map([](T x) { return x * std::erfc(-x * kRootOfHalf) / 2; });
      case kTanhGelu:
        return map([](T x) {
          return x /
                 (1 + std::exp(-2 * kRootOf2OverPi * (x + static_cast<T>(0.044715) * x * x * x)));
        });
    }
  }

  float epsilon_;
  float alpha_;
  bool normalizes_ = false;
  bool adds_ = false;
  Activation activation_ = kNone;
};

// What FusedPadConv2D and FusedResizeAndPadConv2D do to their NHWC images before they convolve: a
// bilinear resize, if there is a size, and then a mirrored padding.
class FusedHead {
 public:
  explicit FusedHead(const od::Node& node)
      : resizes_(node.Has("resize_align_corners")),
        aligns_corners_(resizes_ && node.Bool("resize_align_corners")),
        edge_(node.Str("mode") == "REFLECT" ? 1 : 0) {}

  int filter_input() const { return resizes_ ? 3 : 2; }

  // The shape of the padded images.
  std::array<int64_t, 4> Resolve(const od::Call& call) const {
    const od::Tensor images = call.input(0);
    images.RequireRank(4, "input");
    od::Require(images.size() > 0, "the input, of shape ", images.dims(), ", is empty");
    const od::Tensor paddings = call.input(filter_input() - 1);
    RequireDims(paddings, od::DimVector{4, 2}, "paddings");
    std::array<int64_t, 4> dims{};
    for (int axis = 0; axis < 4; ++axis) {
      const bool is_spatial = axis == 1 || axis == 2;
      dims[axis] = is_spatial ? Resized(call, axis) : images.dim(axis);
      od::Require(dims[axis] > 0, "size must be positive");
      const int64_t most = is_spatial ? dims[axis] - edge_ : 0;
      for (const int64_t margin : {paddings.Index(2 * axis), paddings.Index(2 * axis + 1)}) {
        od::Require(margin >= 0 && margin <= most, "the paddings of axis ", axis,
                    " must be from 0 to ", most);
        dims[axis] += margin;
      }
    }
    return dims;
  }

  // The padded images, in scratch memory. `dims` is from Resolve.
  template <class T>
  const T* Apply(od::Call& call, const T* x, od::Dims dims) const {
    const od::Dims input = call.input(0).dims();
    const int64_t channels = dims[3];
    const int64_t lines = CheckedMultiply(dims[0], dims[1]);
    const int64_t width = CheckedMultiply(dims[2], channels);
    T* y = call.Scratch<T>(CheckedMultiply(lines, width)).data();
    const std::span<const Blend> rows = Blends(call, 1, dims[1]);
    const std::span<const Blend> columns = Blends(call, 2, dims[2]);
    constexpr int64_t kChunk = 1 << 14;
    call.ParallelFor(lines, 1 + kChunk / width, [&](int64_t begin, int64_t end) {
      T* pixel = y + begin * width;
      for (int64_t line = begin; line < end; ++line) {
        const Blend& row = rows[line % dims[1]];
        const T* top = x + (line / dims[1] * input[1] + row.first) * input[2] * channels;
        const T* bottom = top + (row.second - row.first) * input[2] * channels;
        for (const Blend& column : columns) {
          const int64_t left = column.first * channels;
          const int64_t right = column.second * channels;
          if (resizes_) {
#pragma omp simd
            for (int64_t c = 0; c < channels; ++c) {
              const T above = top[left + c] + (top[right + c] - top[left + c]) * column.weight;
              const T below =
                  bottom[left + c] + (bottom[right + c] - bottom[left + c]) * column.weight;
              pixel[c] = above + (below - above) * row.weight;
            }
          } else {
            std::copy_n(top + left, channels, pixel);
          }
          pixel += channels;
        }
      }
    });
    return y;
  }

 private:
  // The two input cells of one padded cell, and the share of the second.
  struct Blend {
    int64_t first;
    int64_t second;
    float weight;
  };

  int64_t Resized(const od::Call& call, int axis) const {
    if (!resizes_) return call.input(0).dim(axis);
    RequireDims(call.input(1), od::DimVector{2}, "size");
    return call.input(1).Index(axis - 1);
  }

  std::span<const Blend> Blends(od::Call& call, int axis, int64_t padded) const {
    const int64_t input = call.input(0).dim(axis);
    const int64_t resized = Resized(call, axis);
    const int64_t before = call.input(filter_input() - 1).Index(2 * axis);
    const int64_t ends = aligns_corners_ && resized > 1 ? 1 : 0;
    const float step = static_cast<float>(input - ends) / static_cast<float>(resized - ends);
    const std::span<Blend> blends = call.Scratch<Blend>(padded);
    for (int64_t i = 0; i < padded; ++i) {
      int64_t cell = i - before;
      if (cell < 0) cell = edge_ - 1 - cell;
      if (cell >= resized) cell = 2 * resized - 1 - edge_ - cell;
      const float position = static_cast<float>(cell) * step;
      const int64_t first = resizes_ ? std::min(static_cast<int64_t>(position), input - 1) : cell;
      blends[i] = {first, std::min(first + 1, input - 1), position - static_cast<float>(first)};
    }
    return blends;
  }

  bool resizes_;
  bool aligns_corners_;
  int64_t edge_;  // 1 if the mirror stands on the last cell, which then is not repeated
};

}  // namespace common
