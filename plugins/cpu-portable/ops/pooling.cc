// Average and maximum pooling, and their gradients. The common 2-D ops come first. The 3-D ops and
// the rarer 2-D ones follow, and share a slower walk over volumes.
#include <cmath>

#include <opdock/plugin/window.hpp>
#include "drivers/reduce.h"
#include "drivers/volume.h"

namespace portable {
namespace {

// A window is pooled for at most this many channels at once, with its state on the stack.
constexpr int64_t kLanes = 64;

// One window, for some neighbouring channels. Their number is an int64_t, or One, which lets the
// compiler drop the loops over channels.
using One = std::integral_constant<int64_t, 1>;
template <class Count>
struct Patch {
  // Calls `visit` with the offset of each input cell.
  template <class Visit>
  void ForEachCell(const Visit& visit) const {
    for (int64_t i = 0; i < height; ++i) {
      for (int64_t j = 0; j < width; ++j) visit(input + i * row_stride + j * channels);
    }
  }

  int64_t input;  // the offset of the first cell
  int64_t output;
  Count lanes;
  int64_t height;
  int64_t width;
  int64_t row_stride;
  int64_t channels;
};

// Whether tasks may share an image. Gradients may not, because windows overlap.
enum class Split : uint8_t { kRows, kImages };

// NCHW is NHWC with each channel as an image of its own.
template <class Body>
void ForEachPatch(od::Call& call, const od::WindowGeometry& g, Split split, const Body& body) {
  if (od::Product(g.OutputDims()) == 0) return;
  const int64_t channels = g.channels_first ? 1 : g.in_channels;
  const int64_t images = g.channels_first ? g.batch * g.in_channels : g.batch;
  const int64_t cells =
      std::min(g.rows.window, g.rows.input) * std::min(g.cols.window, g.cols.input);
  int64_t grain = Grain(g.cols.output * channels * cells);
  if (split == Split::kImages) grain = CeilDiv(grain, g.rows.output) * g.rows.output;
  CancellableFor(call, images * g.rows.output, grain, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const od::Interval rows = g.rows.Cells(line % g.rows.output);
      const int64_t top = (line / g.rows.output * g.rows.input + rows.begin) * g.cols.input;
      for (int64_t x = 0; x < g.cols.output; ++x) {
        const od::Interval cols = g.cols.Cells(x);
        const auto visit = [&]<class Count>(int64_t channel, Count lanes) {
          body(Patch<Count>{(top + cols.begin) * channels + channel,
                            (line * g.cols.output + x) * channels + channel, lanes, rows.size(),
                            cols.size(), g.cols.input * channels, channels});
        };
        if (channels == 1) {
          visit(0, One{});
          continue;
        }
        for (int64_t c = 0; c < channels; c += kLanes) visit(c, std::min(kLanes, channels - c));
      }
    }
  });
}

template <class Count, class T>
void Average(const Patch<Count>& patch, const T* input, T* output) {
  const int64_t lanes = patch.lanes;
  std::array<double, kLanes> sums;
  std::fill_n(sums.begin(), lanes, 0);
  patch.ForEachCell([&](int64_t cell) {
#pragma omp simd
    for (int64_t c = 0; c < lanes; ++c) sums[c] += input[cell + c];
  });
  const auto cells = static_cast<double>(patch.height * patch.width);
#pragma omp simd
  for (int64_t c = 0; c < lanes; ++c) output[patch.output + c] = static_cast<T>(sums[c] / cells);
}

template <class Count, class T>
void SpreadEvenly(const Patch<Count>& patch, const T* gradient, T* result) {
  const int64_t lanes = patch.lanes;
  const auto cells = static_cast<T>(patch.height * patch.width);
  std::array<T, kLanes> shares;
#pragma omp simd
  for (int64_t c = 0; c < lanes; ++c) shares[c] = gradient[patch.output + c] / cells;
  patch.ForEachCell([&](int64_t cell) {
#pragma omp simd
    for (int64_t c = 0; c < lanes; ++c) result[cell + c] += shares[c];
  });
}

// NaN wins.
template <class Count, class T>
void FindMaxima(const Patch<Count>& patch, const T* input, T* maxima) {
  using Limits = std::numeric_limits<T>;
  const int64_t lanes = patch.lanes;
  std::fill_n(maxima, lanes, Limits::has_infinity ? -Limits::infinity() : Limits::lowest());
  patch.ForEachCell([&](int64_t cell) {
#pragma omp simd
    for (int64_t c = 0; c < lanes; ++c) {
      const T value = input[cell + c];
      maxima[c] = std::isnan(value) ? value : std::max(maxima[c], value);
    }
  });
}

// The first of equal maxima takes the whole gradient.
template <class Count, class T>
void RouteToMaxima(const Patch<Count>& patch, const T* input, const T* gradient, T* result) {
  const int64_t lanes = patch.lanes;
  std::array<T, kLanes> maxima;
  FindMaxima(patch, input, maxima.data());
  std::array<T, kLanes> unclaimed;
  std::copy_n(gradient + patch.output, lanes, unclaimed.begin());
  patch.ForEachCell([&](int64_t cell) {
#pragma omp simd
    for (int64_t c = 0; c < lanes; ++c) {
      const T value = input[cell + c];
      const T left = unclaimed[c];
      const bool wins = value == maxima[c] || std::isnan(value);
      result[cell + c] += wins ? left : T{};
      unclaimed[c] = wins ? T{} : left;
    }
  });
}

// Takes the value of `source` at the first of equal maxima.
template <class Count, class T>
void PickAtMaxima(const Patch<Count>& patch, const T* input, const T* source, T* result) {
  std::array<T, kLanes> maxima;
  FindMaxima(patch, input, maxima.data());
  std::array<bool, kLanes> found{};
  patch.ForEachCell([&](int64_t cell) {
    for (int64_t c = 0; c < patch.lanes; ++c) {
      if (found[c] || (input[cell + c] != maxima[c] && !std::isnan(input[cell + c]))) continue;
      result[patch.output + c] = source[cell + c];
      found[c] = true;
    }
  });
}

struct PoolingKernel {
  explicit PoolingKernel(const od::Node& node) : window(node) {}
  od::Window window;
};

struct AvgPool : PoolingKernel {
  using PoolingKernel::PoolingKernel;
  void operator()(od::Call& call, od::Tensor value) const {
    const od::WindowGeometry g = window.Pool(value.dims());
    const WideResult output(call, call.Output(0, g.OutputDims()));
    Dispatch(WideDType(value.dtype()), kWideFloats, [&]<class T>() {
      const T* x = Widen<T>(call, value);
      ForEachPatch(call, g, Split::kRows,
                   [&](const auto& patch) { Average(patch, x, output.data<T>()); });
    });
    output.Finish();
  }
};

struct AvgPoolGrad : PoolingKernel {
  using PoolingKernel::PoolingKernel;
  void operator()(od::Call& call, od::Tensor input_shape, od::Tensor gradient) const {
    const od::WindowGeometry g = window.Pool(od::ReadDims4(input_shape, "orig_input_shape"));
    g.RequireOutput(gradient.dims(), "grad");
    const WideResult result(call, call.Output(0, g.InputDims()));
    result.Zero();
    Dispatch(WideDType(gradient.dtype()), kWideFloats, [&]<class T>() {
      const T* dy = Widen<T>(call, gradient);
      ForEachPatch(call, g, Split::kImages,
                   [&](const auto& patch) { SpreadEvenly(patch, dy, result.data<T>()); });
    });
    result.Finish();
  }
};

constexpr auto kPooledIntegers = od::kSigned + od::Types<uint8_t, uint16_t>{};

// The maxima of runs of neighbouring channels, for an NHWC window that spans nothing else.
void PoolChannels(od::Call& call, od::Tensor input, od::Dims sizes, od::Dims strides) {
  input.RequireRank(4, "the input");
  const int64_t run = sizes[3];
  if (!od::SameDims(sizes, Sizes(1, 1, 1, run)) || !od::SameDims(strides, sizes) ||
      input.dim(3) % run != 0) {
    od::Fail(OD_UNIMPLEMENTED, "to pool across channels, ksize and strides must both be [1,1,1,k] ",
             "for a k that divides ", input.dim(3), ", but are ", sizes, " and ", strides);
  }
  const auto dims = Sizes(input.dim(0), input.dim(1), input.dim(2), input.dim(3) / run);
  Reduce(call, ReduceRule::kMax, input, Sizes(input.size() / run, run), Sizes(0, 1), dims);
}

class MaxPool : PoolingKernel {
 public:
  explicit MaxPool(const od::Node& node)
      : PoolingKernel(node), sizes_(node.Ints("ksize")), strides_(node.Ints("strides")) {}

  void operator()(od::Call& call, od::Tensor input) const {
    if (!window.channels_first() && sizes_[3] > 1 && window.padding() != od::Padding::kExplicit)
      return PoolChannels(call, input, sizes_, strides_);
    const od::WindowGeometry g = window.Pool(input.dims());
    const WideResult output(call, call.Output(0, g.OutputDims()));
    const std::byte* x = Widen(call, input);
    ForEachPatch(call, g, Split::kRows, [&](const auto& patch) {
      Dispatch(WideDType(input.dtype()), kWideFloats + kPooledIntegers, [&]<class T>() {
        FindMaxima(patch, reinterpret_cast<const T*>(x), output.data<T>() + patch.output);
      });
    });
    output.Finish();
  }

 private:
  od::DimVector sizes_;
  od::DimVector strides_;
};

struct MaxPoolGrad : PoolingKernel {
  using PoolingKernel::PoolingKernel;
  void operator()(od::Call& call, od::Tensor input, od::Tensor output, od::Tensor gradient) const {
    const od::WindowGeometry g = window.Pool(input.dims());
    g.RequireOutput(output.dims(), "orig_output");
    g.RequireOutput(gradient.dims(), "grad");
    const WideResult result(call, call.Output(0, input.dims()));
    result.Zero();
    Dispatch(WideDType(input.dtype()), kWideFloats, [&]<class T>() {
      const T* x = Widen<T>(call, input);
      const T* dy = Widen<T>(call, gradient);
      ForEachPatch(call, g, Split::kImages,
                   [&](const auto& patch) { RouteToMaxima(patch, x, dy, result.data<T>()); });
    });
    result.Finish();
  }
};

struct MaxPoolGradGrad : PoolingKernel {
  using PoolingKernel::PoolingKernel;
  void operator()(od::Call& call, od::Tensor input, od::Tensor output, od::Tensor gradient) const {
    const od::WindowGeometry g = window.Pool(input.dims());
    g.RequireOutput(output.dims(), "orig_output");
    od::Require(od::SameDims(gradient.dims(), input.dims()), "grad has shape ", gradient.dims(),
                ", but orig_input has shape ", input.dims());
    const WideResult result(call, call.Output(0, output.dims()));
    result.Zero();
    Dispatch(WideDType(input.dtype()), kWideFloats, [&]<class T>() {
      const T* x = Widen<T>(call, input);
      const T* source = Widen<T>(call, gradient);
      ForEachPatch(call, g, Split::kRows,
                   [&](const auto& patch) { PickAtMaxima(patch, x, source, result.data<T>()); });
    });
    result.Finish();
  }
};

template <bool kBackward>
struct VolumeAvgPool : VolumeKernel {
  using VolumeKernel::VolumeKernel;
  void operator()(od::Call& call, od::Tensor first) const {
    const od::DimVector input =
        kBackward ? ShapeArgument(first, "orig_input_shape") : od::DimVector(first.dims());
    const Volume g = Window(call, input);
    const od::Tensor source = call.input(kBackward ? 1 : 0);
    const int64_t width = g.channels;
    if (kBackward) RequireDims(source, g.OutputDims(width), "grad");
    WithReal(dtype, [&]<class T>() {
      const T* from = ChannelsLast<T>(call, g, source);
      OutputVolume<T>(call, channels_first, kBackward ? input : g.OutputDims(width), [&](T* to) {
        ForEachPixel(call, g, kBackward, [&](int64_t pixel) {
          T count = 0;
          g.ForEachTap(pixel, [&](int64_t /*tap*/, int64_t /*cell*/) { ++count; });
          g.ForEachTap(pixel, [&](int64_t /*tap*/, int64_t cell) {
            AddRow(from + (kBackward ? pixel : cell) * width, width,
                   to + (kBackward ? cell : pixel) * width, 1 / count);
          });
        });
      });
    });
  }
};

// NaN counts as the largest value, and of equal ones the earlier stays.
template <class T>
bool Beats(T later, T earlier) {
  return later > earlier || (std::isnan(later) && !std::isnan(earlier));
}

// Each output has a route from the first largest cell of its window. Values move along it forwards,
// from the input or from a third one, or backwards.
class VolumeMaxPool : VolumeKernel {
 public:
  explicit VolumeMaxPool(const od::Node& node)
      : VolumeKernel(node),
        source_(node.op().find("Grad") != std::string_view::npos ? 2 : 0),
        is_backward_(source_ != 0 && node.op().find("GradGrad") == std::string_view::npos),
        counts_batch_(node.Has("include_batch_in_index") && node.Bool("include_batch_in_index")) {}

  void operator()(od::Call& call, od::Tensor input) const {
    if (source_ == 0 && sizes.empty() && !channels_first) {
      const od::DimVector window = IndexVector(call.input(1), "ksize", 4);
      if (window[3] > 1)
        return PoolChannels(call, input, window, IndexVector(call.input(2), "strides", 4));
    }
    const Volume g = Window(call, input.dims());
    const int64_t width = g.channels;
    const od::DimVector output = g.OutputDims(width);
    RequireDims(call.input(source_), is_backward_ ? od::Dims(output) : input.dims(), "grad");
    const std::span<int64_t> routes = call.Scratch<int64_t>(od::Product(output));
    WithReal(dtype, [&]<class T>() {
      const T* x = ChannelsLast<T>(call, g, input);
      const T* from = source_ == 0 ? x : ChannelsLast<T>(call, g, call.input(source_));
      OutputVolume<T>(call, channels_first, is_backward_ ? input.dims() : od::Dims(output),
                      [&](T* to) {
                        ForEachPixel(call, g, is_backward_, [&](int64_t pixel) {
                          int64_t* best = routes.data() + pixel * width;
                          std::fill_n(best, width, -1);
                          g.ForEachTap(pixel, [&](int64_t /*tap*/, int64_t cell) {
                            for (int64_t c = 0, at = cell * width; c < width; ++c, ++at) {
                              if (best[c] < 0 || Beats(x[at], x[best[c]])) best[c] = at;
                            }
                          });
                          for (int64_t c = 0, at = pixel * width; c < width; ++c, ++at)
                            to[is_backward_ ? best[c] : at] += from[is_backward_ ? at : best[c]];
                        });
                      });
    });
    if (call.output_count() == 1) return;
    for (int64_t& route : routes) route = counts_batch_ ? route : route % (g.cells() * width);
    OutputIndices(call, 1, output, routes);
  }

 private:
  int source_;
  bool is_backward_;
  bool counts_batch_;
};

class RouteByArgmax : VolumeKernel {
 public:
  explicit RouteByArgmax(const od::Node& node)
      : VolumeKernel(node), counts_batch_(node.Bool("include_batch_in_index")) {}

  void operator()(od::Call& call, od::Tensor input, od::Tensor gradient, od::Tensor argmax) const {
    const Volume g = Window(call, input.dims());
    RequireDims(gradient, g.OutputDims(g.channels), "grad");
    RequireDims(argmax, gradient.dims(), "argmax");
    const int64_t image = g.cells() * g.channels;
    const std::span<const int64_t> routes =
        IndicesBelow(call, argmax, counts_batch_ ? input.size() : image, "argmax");
    const double* dy = ElementsAs<double>(call, gradient);
    OutputVolume<double>(call, false, input.dims(), [&](double* dx) {
      for (int64_t i = 0; i < gradient.size(); ++i)
        dx[routes[i] + (counts_batch_ ? 0 : i / (g.pixels() * g.channels) * image)] += dy[i];
    });
  }

 private:
  bool counts_batch_;
};

}  // namespace

void RegisterPooling(od::Plugin& plugin) {
  const od_constraint floats = od::Where("T", od::kFloats);
  plugin.Kernel<AvgPool>("AvgPool", {floats});
  plugin.Kernel<AvgPoolGrad>("AvgPoolGrad", {floats});
  plugin.Kernel<MaxPool>("MaxPool", {od::Where("T", od::kFloats + kPooledIntegers)});
  plugin.Kernel<MaxPoolGrad>("MaxPoolGrad", {floats});
  plugin.Kernel<MaxPoolGradGrad>("MaxPoolGradGrad", {floats});

  plugin.Kernel<VolumeAvgPool<false>>("AvgPool3D");
  plugin.Kernel<VolumeAvgPool<true>>("AvgPool3DGrad");
  for (const char* op : {"MaxPool3D", "MaxPool3DGrad", "MaxPool3DGradGrad", "MaxPoolV2",
                         "MaxPoolGradV2", "MaxPoolGradGradV2", "MaxPoolWithArgmax"}) {
    plugin.Kernel<VolumeMaxPool>(op, {od::Where("T", kReals)});
  }
  plugin.Kernel<RouteByArgmax>("MaxPoolGradWithArgmax");
}

}  // namespace portable
