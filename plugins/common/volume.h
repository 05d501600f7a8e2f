// Windows over three spatial axes, for shape functions and kernels alike. Images count as volumes
// of depth 1. Any size may be od::kUnknown.
#pragma once

#include <opdock/plugin/window.hpp>

namespace common {

struct Volume {
  // `sizes`, `strides` and `dilations` have an entry for each axis of `input`, or none for all 1s.
  Volume(od::Dims input, od::Dims sizes, od::Dims strides, od::Dims dilations, bool same,
         bool first)
      : rank(std::ssize(input)),
        channels_first(first),
        batch(input[0]),
        channels(input[first ? 1 : rank - 1]) {
    constexpr int64_t kMaxStep = std::numeric_limits<int32_t>::max();
    axes.fill({.input = 1, .output = 1, .window = 1});
    for (const od::Dims steps : {sizes, strides, dilations}) {
      if (steps.empty()) continue;
      od::Require(std::ssize(steps) == rank && std::ranges::max(steps) <= kMaxStep &&
                      steps[0] == 1 && steps[first ? 1 : rank - 1] == 1,
                  "a window's sizes and steps must have ", rank,
                  " entries, with 1 for the batch and the channels, but one is ", steps);
    }
    for (int64_t i = first ? 2 : 1, k = 5 - rank; k < 3; ++i, ++k) {
      od::WindowAxis& axis = axes[k] = {.input = input[i],
                                        .window = sizes[i],
                                        .stride = strides[i],
                                        .dilation = dilations.empty() ? 1 : dilations[i]};
      od::Require(
          axis.stride > 0 && axis.dilation > 0 && (axis.window > 0 || axis.window == od::kUnknown),
          "a window's sizes and steps must be positive");
      if (axis.input == od::kUnknown || axis.window == od::kUnknown) continue;
      const int64_t span = (axis.window - 1) * axis.dilation + 1;
      axis.output = (axis.input - (same ? 1 : span) + axis.stride) / axis.stride;
      od::Require(axis.output >= 0, "a window of ", span, " cells does not fit axis ", i,
                  " of the input, of shape ", input);
      if (same)
        axis.pad_before =
            std::max<int64_t>((axis.output - 1) * axis.stride + span - axis.input, 0) / 2;
    }
  }

  explicit Volume(const od::WindowGeometry& g)
      : rank(4),
        channels_first(g.channels_first),
        batch(g.batch),
        channels(g.in_channels),
        axes{{{.input = 1, .output = 1, .window = 1}, g.rows, g.cols}} {}

  // The window of a filter of shape [depth, height, width, in, out].
  static od::DimVector FilterSizes(od::Dims filter, bool channels_first) {
    return channels_first ? od::DimVector{1, 1, filter[0], filter[1], filter[2]}
                          : od::DimVector{1, filter[0], filter[1], filter[2], 1};
  }

  od::DimVector OutputDims(int64_t out_channels) const {
    od::DimVector dims{batch};
    if (channels_first) dims.push_back(out_channels);
    for (int64_t k = 5 - rank; k < 3; ++k) dims.push_back(axes[k].output);
    if (!channels_first) dims.push_back(out_channels);
    return dims;
  }

  // What follows needs all sizes known.
  int64_t taps() const { return axes[0].window * axes[1].window * axes[2].window; }
  int64_t cells() const { return axes[0].input * axes[1].input * axes[2].input; }
  int64_t pixels() const { return axes[0].output * axes[1].output * axes[2].output; }

  // Calls `visit(tap, cell)` for the taps that fall on the input. Pixels and cells are numbered
  // across the batch.
  template <class Visit>
  void ForEachTap(int64_t pixel, const Visit& visit) const {
    const auto& [d, h, w] = axes;
    const int64_t x = pixel % w.output;
    const int64_t y = pixel / w.output % h.output;
    const int64_t z = pixel / w.output / h.output % d.output;
    const int64_t first = pixel / pixels() * d.input + d.Start(z);
    const std::array reach = {d.Taps(z), h.Taps(y), w.Taps(x)};
    for (int64_t i = reach[0].begin; i < reach[0].end; ++i) {
      for (int64_t j = reach[1].begin; j < reach[1].end; ++j) {
        const int64_t row = (first + i * d.dilation) * h.input + h.Start(y) + j * h.dilation;
        for (int64_t k = reach[2].begin; k < reach[2].end; ++k)
          visit((i * h.window + j) * w.window + k, row * w.input + w.Start(x) + k * w.dilation);
      }
    }
  }

  int64_t rank;
  bool channels_first;
  int64_t batch;
  int64_t channels;
  std::array<od::WindowAxis, 3> axes;
};

// Into how many groups a filter divides its input's channels. Its shape ends in the input channels
// of one group and all output channels.
inline int64_t GroupCount(int64_t channels, od::Dims filter) {
  const int64_t in = filter[filter.size() - 2];
  if (channels == od::kUnknown || in == od::kUnknown) return od::kUnknown;
  if (channels == in) return 1;
  od::Require(in > 0 && channels > 0 && channels % in == 0, "the input has ", channels,
              " channels, but the filter has ", in);
  od::Require(filter.back() == od::kUnknown || filter.back() % (channels / in) == 0,
              "the filter's ", filter.back(), " output channels do not divide into ", channels / in,
              " groups");
  return channels / in;
}

// The attributes that such ops share. A list that an op lacks is empty.
struct VolumeAttrs {
  explicit VolumeAttrs(const od::Node& node)
      : rank(node.op().find("3D") != std::string_view::npos || node.op() == "ExtractVolumePatches"
                 ? 5
                 : 4),
        same(node.Str("padding") == "SAME"),
        channels_first(node.Has("data_format") && node.Str("data_format").starts_with("NC")) {
    const auto list = [&](std::string_view name, std::string_view other) {
      const od::Dims values = node.Has(name)    ? node.Ints(name)
                              : node.Has(other) ? node.Ints(other)
                                                : od::Dims();
      od::Require(values.empty() || std::ranges::min(values) > 0, name,
                  " must be positive, but is ", values);
      return values;
    };
    sizes = list("ksize", "ksizes");
    strides = list("strides", "strides");
    dilations = list("dilations", "rates");
  }

  Volume Resolve(od::Dims input) const { return Resolve(input, sizes, strides); }
  Volume Resolve(od::Dims input, od::Dims window, od::Dims steps) const {
    od::Require(std::ssize(input) == rank, "the input must have rank ", rank, ", but has shape ",
                input);
    return {input, window, steps, dilations, same, channels_first};
  }

  int rank;
  bool same;
  bool channels_first;
  od::DimVector sizes;
  od::DimVector strides;
  od::DimVector dilations;
};

}  // namespace common
