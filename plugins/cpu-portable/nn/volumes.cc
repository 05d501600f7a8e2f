// 3-D convolution and pooling, and the rarer 2-D window ops, all computed with channels last.
#include <cmath>

#include "common/volume.h"
#include "drivers/cancellable.h"
#include "drivers/copy.h"
#include "drivers/gemm.h"
#include "drivers/rows.h"
#include "drivers/wide.h"
#include "nn/families.h"

namespace portable {
namespace {

using common::Volume;

// Calls `body.operator()<T>()` with the type in which to compute on `dtype`.
template <class Body>
void WithReal(od_dtype dtype, const Body& body) {
  Dispatch(WideDType(dtype) == OD_FLOAT32 ? OD_FLOAT32 : OD_FLOAT64, kWideFloats, body);
}

template <class T>
const T* ChannelsLast(od::Call& call, const Volume& g, od::Tensor tensor) {
  const T* elements = ElementsAs<T>(call, tensor);
  if (!g.channels_first) return elements;
  T* permuted = call.Scratch<T>(tensor.size()).data();
  Permute(call, Sizes(tensor.dim(0), tensor.dim(1), od::Product(tensor.dims().subspan(2))),
          Sizes(0, 2, 1), sizeof(T), elements, permuted);
  return permuted;
}

// Sets output 0 by `fill(zeros)`, which works with channels last.
template <class T, class Fill>
void OutputVolume(od::Call& call, bool channels_first, od::Dims dims, const Fill& fill) {
  const ResultAs<T> result(call, call.Output(0, dims));
  if (result.size() == 0) return;
  T* elements = channels_first ? call.Scratch<T>(result.size()).data() : result.data();
  ZeroBytes(call, elements, result.size() * sizeof(T));
  fill(elements);
  if (channels_first)
    Permute(call, Sizes(dims[0], od::Product(dims.subspan(2)), dims[1]), Sizes(0, 2, 1), sizeof(T),
            elements, result.data());
  result.Finish();
}

template <class T>
void AddRow(const T* source, int64_t count, T* target, T weight = 1) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) target[i] += source[i] * weight;
}

// As in convolution.cc, the windows of a block of pixels become the rows of a matrix.
class Convolution : common::VolumeAttrs {
 public:
  explicit Convolution(const od::Node& node)
      : VolumeAttrs(node),
        dtype_(node.Type("T")),
        goal_(node.op() == "Conv3D"                          ? kOutput
              : node.op().starts_with("Conv3DBackpropInput") ? kInput
                                                             : kFilter),
        takes_sizes_(node.op().ends_with("V2")) {}

  void operator()(od::Call& call) const {
    const auto dims_of = [&](int input) {
      return input == goal_ && takes_sizes_ ? ShapeArgument(call.input(input), "the sizes")
                                            : od::DimVector(call.input(input).dims());
    };
    const od::DimVector input = dims_of(kInput);
    const od::DimVector filter = dims_of(kFilter);
    od::Require(filter.size() == 5, "the filter must have rank 5, but has shape ", filter);
    const Volume g = Resolve(input, Volume::FilterSizes(filter, channels_first), strides);
    od::Require(filter[3] == g.channels, "the input has ", g.channels,
                " channels, but the filter has ", filter[3]);
    const od::DimVector output = g.OutputDims(filter[4]);
    if (goal_ != kOutput) RequireDims(call.input(kOutput), output, "out_backprop");
    WithReal(dtype_, [&]<class T>() {
      OutputVolume<T>(call, channels_first && goal_ != kFilter,
                      goal_ == kInput    ? input
                      : goal_ == kFilter ? filter
                                         : output,
                      [&](T* result) { Convolve(call, g, filter[4], result); });
    });
  }

 private:
  enum Goal : uint8_t { kInput, kFilter, kOutput };  // each is that input of a backprop op

  template <class T>
  void Convolve(od::Call& call, const Volume& g, int64_t out, T* result) const {
    constexpr int64_t kBlock = 64;
    const int64_t in = g.channels;
    // The filter is then empty, and its other sizes may be anything.
    if (in == 0 || out == 0) return;
    const int64_t depth = g.taps() * in;
    const int64_t pixels = g.batch * g.pixels();
    const T* x = goal_ == kInput ? nullptr : ChannelsLast<T>(call, g, call.input(kInput));
    const Matrix<T> w{goal_ == kFilter ? nullptr : ElementsAs<T>(call, call.input(kFilter)), out};
    const T* dy = goal_ == kOutput ? nullptr : ChannelsLast<T>(call, g, call.input(kOutput));
    const PerWorker<T> all_patches(call, kBlock * depth);
    // No two tasks may add to one element.
    const int64_t grain = goal_ == kOutput  ? kBlock * Grain(kBlock * depth * out / 4)
                          : goal_ == kInput ? g.pixels()
                                            : pixels;
    const auto is_finite = [](const T* first, int64_t count) {
      return std::all_of(first, first + count, [](T value) { return std::isfinite(value); });
    };
    // The zeros that stand for padding in a patch must meet no infinity and no NaN.
    const bool skips_padding = (goal_ == kOutput && !is_finite(w.data, depth * out)) ||
                               (goal_ == kFilter && !is_finite(dy, pixels * out));
    CancellableFor(call, pixels, grain, [&](int64_t begin, int64_t end, int worker) {
      if (skips_padding)
        return AddTaps(g, begin, end, out, x, goal_ == kOutput ? w.data : dy, result);
      T* patches = all_patches.Of(worker);
      for (int64_t first = begin; first < end; first += kBlock) {
        const int64_t count = std::min(kBlock, end - first);
        if (goal_ == kInput) {
          Gemm<T>({count, depth, out}, {dy + first * out, out}, w.Transposed(), patches, depth);
        } else {
          std::fill_n(patches, count * depth, 0);
        }
        for (int64_t i = 0; i < count; ++i) {
          g.ForEachTap(first + i, [&](int64_t tap, int64_t cell) {
            T* patch = patches + i * depth + tap * in;
            goal_ == kInput ? AddRow(patch, in, result + cell * in)
                            : void(std::copy_n(x + cell * in, in, patch));
          });
        }
        if (goal_ == kOutput)
          Gemm<T>({count, out, depth}, {patches, depth}, w, result + first * out, out);
        if (goal_ != kFilter) continue;
        Gemm<T>({depth, out, count}, Matrix<T>{patches, depth}.Transposed(),
                {dy + first * out, out}, result, out, GemmMode::kAdd);
      }
    });
  }

  // Term by term, for the output or the filter's gradient. `other` is the filter or dy.
  template <class T>
  void AddTaps(const Volume& g, int64_t begin, int64_t end, int64_t out, const T* x, const T* other,
               T* result) const {
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      g.ForEachTap(pixel, [&](int64_t tap, int64_t cell) {
        for (int64_t c = 0; c < g.channels; ++c) {
          int64_t from = (tap * g.channels + c) * out;
          int64_t to = pixel * out;
          if (goal_ == kFilter) std::swap(from, to);
          AddRow(other + from, out, result + to, x[cell * g.channels + c]);
        }
      });
    }
  }

  od_dtype dtype_;
  Goal goal_;
  bool takes_sizes_;
};

struct Pool : common::VolumeAttrs {
  explicit Pool(const od::Node& node) : VolumeAttrs(node), dtype(node.output(0).dtype()) {
    if (node.Has("data_format") && node.Str("data_format") == "NCHW_VECT_C")
      od::Decline("NCHW_VECT_C is not supported");
  }

  // The V2 ops have the window's sizes and strides as their last two inputs.
  Volume Window(od::Call& call, od::Dims input) const {
    if (!sizes.empty()) return Resolve(input);
    const od::DimVector window = ShapeArgument(call.input(call.input_count() - 2), "ksize");
    od::Require(std::ssize(window) == rank, "ksize must have ", rank, " entries");
    return Resolve(input, window, IndexVector(call.input(call.input_count() - 1), "strides", rank));
  }
  // Calls `body(pixel)` for all. The pixels of one image stay together if `scatters`.
  template <class Body>
  static void ForEachPixel(od::Call& call, const Volume& g, bool scatters, const Body& body) {
    CancellableFor(call, g.batch * g.pixels(), scatters ? g.pixels() : Grain(g.taps() * g.channels),
                   [&](int64_t begin, int64_t end) {
                     for (int64_t pixel = begin; pixel < end; ++pixel) body(pixel);
                   });
  }

  od_dtype dtype;
};

template <bool kBackward>
struct AveragePool : Pool {
  using Pool::Pool;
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
class MaxPool : Pool {
 public:
  explicit MaxPool(const od::Node& node)
      : Pool(node),
        source_(node.op().find("Grad") != std::string_view::npos ? 2 : 0),
        is_backward_(source_ != 0 && node.op().find("GradGrad") == std::string_view::npos),
        counts_batch_(node.Has("include_batch_in_index") && node.Bool("include_batch_in_index")) {}

  void operator()(od::Call& call, od::Tensor input) const {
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

class RouteByArgmax : Pool {
 public:
  explicit RouteByArgmax(const od::Node& node)
      : Pool(node), counts_batch_(node.Bool("include_batch_in_index")) {}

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

// The largest sum of a cell and the filter's element, for each window and channel.
struct Dilation : Pool {
  using Pool::Pool;
  void operator()(od::Call& call, od::Tensor input, od::Tensor filter) const {
    filter.RequireRank(3, "filter");
    const Volume g = Resolve(input.dims(), Sizes(1, filter.dim(0), filter.dim(1), 1), strides);
    const int64_t width = g.channels;
    od::Require(filter.dim(2) == width, "the input has ", width, " channels, but the filter has ",
                filter.dim(2));
    WithReal(dtype, [&]<class T>() {
      const T* x = ElementsAs<T>(call, input);
      const T* w = ElementsAs<T>(call, filter);
      OutputVolume<T>(call, false, g.OutputDims(width), [&](T* y) {
        ForEachPixel(call, g, false, [&](int64_t pixel) {
          T* best = y + pixel * width;
          std::fill_n(best, width, std::numeric_limits<T>::lowest());
          g.ForEachTap(pixel, [&](int64_t tap, int64_t cell) {
            for (int64_t c = 0; c < width; ++c)
              best[c] = std::max(best[c], x[cell * width + c] + w[tap * width + c]);
          });
        });
      });
    });
  }
};

struct Patches : Pool {
  using Pool::Pool;
  void operator()(od::Call& call, od::Tensor images) const {
    const Volume g = Window(call, images.dims());
    const od::MutableTensor patches =
        ZeroOutput(call, 0, g.OutputDims(CheckedMultiply(g.taps(), g.channels)));
    if (patches.size() == 0) return;
    const int64_t width = RowBytes(images, 3);
    ForEachPixel(call, g, false, [&](int64_t pixel) {
      g.ForEachTap(pixel, [&](int64_t tap, int64_t cell) {
        std::memcpy(patches.mutable_bytes() + (pixel * g.taps() + tap) * width,
                    images.bytes() + cell * width, width);
      });
    });
  }
};

}  // namespace

void RegisterVolumes(od::Plugin& plugin) {
  for (const char* op : {"Conv3D", "Conv3DBackpropInput", "Conv3DBackpropInputV2",
                         "Conv3DBackpropFilter", "Conv3DBackpropFilterV2"})
    plugin.Kernel<Convolution>(op);
  plugin.Kernel<AveragePool<false>>("AvgPool3D");
  plugin.Kernel<AveragePool<true>>("AvgPool3DGrad");
  for (const char* op : {"MaxPool3D", "MaxPool3DGrad", "MaxPool3DGradGrad", "MaxPoolV2",
                         "MaxPoolGradV2", "MaxPoolGradGradV2", "MaxPoolWithArgmax"}) {
    plugin.Kernel<MaxPool>(op, {od::Where("T", kReals)});
  }
  plugin.Kernel<RouteByArgmax>("MaxPoolGradWithArgmax");
  plugin.Kernel<Dilation>("Dilation2D");
  plugin.Kernel<Patches>("ExtractImagePatches");
}

}  // namespace portable
