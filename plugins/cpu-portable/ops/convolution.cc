// Convolutions and their gradients, computed with the channels last; dilation and patches.
//
// A dense convolution gathers the windows of a block of output pixels into the rows of a matrix,
// the patches, and multiplies that by the filter. A depthwise one is too thin for that, and adds up
// its taps directly. So does one where the zeros in the patches would meet an infinity or a NaN.
#include <cmath>

#include "common/convolution.h"
#include "common/general_convolution.h"
#include "common/op_shapes.h"
#include "drivers/convolve_volume.h"
#include "drivers/gemm.h"

namespace portable {
namespace {

using Geometry = od::WindowGeometry;
using common::Goal;
using common::Operands;

// The filter's gradient is summed in at most this many parts, which are then added in order.
constexpr int64_t kMaxFilterParts = 16;

// A method adds to the result what output pixels [begin, end) contribute to it.
template <class T>
class Dense {
 public:
  Dense(od::Call& call, const Geometry& g)
      : g_(g),
        in_(g.in_channels / g.groups),
        out_(g.out_channels / g.groups),
        depth_(g.rows.window * g.cols.window * in_),
        block_(std::clamp<int64_t>(kPatchElements / depth_, 32, 256)),
        patches_(call, block_ * depth_) {}

  int64_t pixel_cost() const { return depth_ * g_.out_channels / 4; }

  void Add(Goal goal, const Operands<T>& t, int64_t begin, int64_t end, int worker) const {
    T* patches = patches_.Of(worker);
    const int64_t stride = g_.out_channels;
    for (int64_t first = begin; first < end; first += block_) {
      const int64_t count = std::min(block_, end - first);
      for (int64_t group = 0; group < g_.groups; ++group) {
        const int64_t column = group * out_;
        const int64_t pixels = first * stride + column;
        if (goal == Goal::kInputGradient) {
          Gemm<T>({count, depth_, out_}, {t.output + pixels, stride},
                  Matrix<T>{t.filter + column, stride}.Transposed(), patches, depth_);
          Scatter(patches, first, count, t.result + group * in_);
          continue;
        }
        Gather(t.input + group * in_, first, count, patches);
        if (goal == Goal::kOutput) {
          Gemm<T>({count, out_, depth_}, {patches, depth_}, {t.filter + column, stride},
                  t.result + pixels, stride, GemmMode::kAdd);
        } else {
          Gemm<T>({depth_, out_, count}, Matrix<T>{patches, depth_}.Transposed(),
                  {t.output + pixels, stride}, t.result + column, stride, GemmMode::kAdd);
        }
      }
    }
  }

 private:
  static constexpr int64_t kPatchElements = 1 << 15;  // about what a second-level cache keeps

  void Gather(const T* input, int64_t first, int64_t count, T* patches) const {
    std::fill_n(patches, count * depth_, T{});
    common::ForEachTapRun(g_, first, first + count,
                          [&](int64_t pixel, int64_t tap, int64_t cell, int64_t run) {
                            std::copy_n(input + cell * g_.in_channels, run * in_,
                                        patches + (pixel - first) * depth_ + tap * in_);
                          });
  }

  void Scatter(const T* patches, int64_t first, int64_t count, T* input) const {
    common::ForEachTapRun(g_, first, first + count,
                          [&](int64_t pixel, int64_t tap, int64_t cell, int64_t run) {
                            const T* source = patches + (pixel - first) * depth_ + tap * in_;
                            T* target = input + cell * g_.in_channels;
                            const int64_t length = run * in_;
#pragma omp simd
                            for (int64_t i = 0; i < length; ++i) target[i] += source[i];
                          });
  }

  const Geometry& g_;
  int64_t in_;  // channels of one group
  int64_t out_;
  int64_t depth_;  // of a patch
  int64_t block_;  // pixels
  PerWorker<T> patches_;
};

// Whether Dense would multiply padding by something that is not finite.
template <class T>
bool SpoilsPadding(const Geometry& g, Goal goal, const Operands<T>& t) {
  if (goal == Goal::kInputGradient || !common::HasPadding(g)) return false;
  const auto is_finite = [](T value) { return std::isfinite(value); };
  if (goal == Goal::kFilterGradient)
    return !std::all_of(t.output, t.output + od::Product(g.OutputDims()), is_finite);
  const int64_t size = g.rows.window * g.cols.window * (g.in_channels / g.groups) * g.out_channels;
  return !std::all_of(t.filter, t.filter + size, is_finite);
}

// Shares the pixels out so that no two tasks add to one element. The result starts as zeros.
template <class T, class Method>
void Convolve(od::Call& call, const Geometry& g, Goal goal, const Method& method,
              const Operands<T>& tensors, int64_t result_size) {
  constexpr int64_t kLeastPixels = 64;  // enough to repay packing the filter
  const int64_t per_image = g.rows.output * g.cols.output;
  const int64_t pixels = g.batch * per_image;
  int64_t grain = std::max(kLeastPixels, Grain(method.pixel_cost()));
  if (goal == Goal::kInputGradient) grain = CeilDiv(grain, per_image) * per_image;
  if (goal == Goal::kFilterGradient) grain = std::max(grain, CeilDiv(pixels, kMaxFilterParts));
  const int64_t extra_parts = goal == Goal::kFilterGradient ? CeilDiv(pixels, grain) - 1 : 0;
  T* parts = call.Scratch<T>(extra_parts * result_size).data();
  CancellableFor(call, pixels, grain, [&](int64_t begin, int64_t end, int worker) {
    Operands<T> own = tensors;
    if (extra_parts > 0 && begin > 0) {
      own.result = parts + (begin / grain - 1) * result_size;
      std::fill_n(own.result, result_size, T{});
    }
    method.Add(goal, own, begin, end, worker);
  });
  for (int64_t part = 0; part < extra_parts; ++part) {
#pragma omp simd
    for (int64_t i = 0; i < result_size; ++i) tensors.result[i] += parts[part * result_size + i];
  }
}

// The wide elements of an image tensor, as NHWC.
const std::byte* ReadImages(od::Call& call, const Geometry& g, od::Tensor images) {
  const std::byte* elements = Widen(call, images);
  if (!g.channels_first) return elements;
  const int64_t size = od::SizeOf(WideDType(images.dtype()));
  std::byte* permuted = call.Scratch<std::byte>(images.size() * size).data();
  Permute(call, images.dims(), od::Dims4{0, 2, 3, 1}, size, elements, permuted);
  return permuted;
}

class Convolution {
 public:
  Convolution(const od::Node& node, const Goal& goal) : attrs_(node), goal_(goal) {}

  void operator()(od::Call& call, od::Tensor input, od::Tensor filter) const {
    const auto [g, result_dims] = attrs_.Resolve(call);
    const od::MutableTensor result = call.Output(0, result_dims);
    if (result.size() == 0) return;
    const WideResult wide(call, result);
    const int64_t size = od::SizeOf(WideDType(result.dtype()));
    const bool permutes = g.channels_first && goal_ != Goal::kFilterGradient;
    std::byte* sums = permutes ? call.Scratch<std::byte>(result.size() * size).data() : wide.data();
    ZeroBytes(call, sums, result.size() * size);
    if (od::Product(g.OutputDims()) > 0) {
      Accumulate(call, g, result,
                 {goal_ == Goal::kInputGradient ? nullptr : ReadImages(call, g, input),
                  goal_ == Goal::kFilterGradient ? nullptr : Widen(call, filter),
                  goal_ == Goal::kOutput ? nullptr : ReadImages(call, g, call.input(2)), sums});
    }
    if (permutes) {
      Permute(call, od::Dims4{result.dim(0), result.dim(2), result.dim(3), result.dim(1)},
              od::Dims4{0, 3, 1, 2}, size, sums, wide.data());
    }
    wide.Finish();
  }

 private:
  void Accumulate(od::Call& call, const Geometry& g, od::Tensor result,
                  const Operands<std::byte>& bytes) const {
    Dispatch(WideDType(result.dtype()), kWideFloats + od::Types<int32_t>{}, [&]<class T>() {
      const Operands<T> tensors{
          reinterpret_cast<const T*>(bytes.input), reinterpret_cast<const T*>(bytes.filter),
          reinterpret_cast<const T*>(bytes.output), reinterpret_cast<T*>(bytes.result)};
      const bool is_depthwise = g.groups > 1 && g.groups == g.in_channels;
      if (is_depthwise || SpoilsPadding(g, goal_, tensors)) {
        Convolve(call, g, goal_, common::DirectConvolution<T>(g), tensors, result.size());
      } else {
        Convolve(call, g, goal_, Dense<T>(call, g), tensors, result.size());
      }
    });
  }

  common::ConvolutionAttrs attrs_;
  Goal goal_;
};

class Convolution3D : common::VolumeAttrs {
 public:
  explicit Convolution3D(const od::Node& node)
      : VolumeAttrs(node), dtype_(node.Type("T")), takes_sizes_(node.op().ends_with("V2")) {
    if (node.op().starts_with("Conv3DBackpropInput")) goal_ = Goal::kInputGradient;
    if (node.op().starts_with("Conv3DBackpropFilter")) goal_ = Goal::kFilterGradient;
  }

  void operator()(od::Call& call) const {
    const bool by_input = goal_ == Goal::kInputGradient;
    const bool by_filter = goal_ == Goal::kFilterGradient;
    const auto dims_of = [&](int input, bool is_goal) {
      return is_goal && takes_sizes_ ? ShapeArgument(call.input(input), "the sizes")
                                     : od::DimVector(call.input(input).dims());
    };
    const od::DimVector input = dims_of(0, by_input);
    const od::DimVector filter = dims_of(1, by_filter);
    od::Require(filter.size() == 5, "the filter must have rank 5, but has shape ", filter);
    const Volume g = Resolve(input, Volume::FilterSizes(filter, channels_first), strides);
    common::GroupCount(g.channels, filter);
    od::DimVector dims = g.OutputDims(filter[4]);
    if (goal_ != Goal::kOutput) {
      RequireDims(call.input(2), dims, "out_backprop");
      dims = by_input ? input : filter;
    }
    WithReal(dtype_, [&]<class T>() {
      OutputVolume<T>(call, channels_first && !by_filter, dims, [&](T* result) {
        ConvolveVolume<T>(
            call, g, filter, goal_,
            {by_input ? nullptr : ChannelsLast<T>(call, g, call.input(0)),
             by_filter ? nullptr : ElementsAs<T>(call, call.input(1)),
             goal_ == Goal::kOutput ? nullptr : ChannelsLast<T>(call, g, call.input(2)), result});
      });
    });
  }

 private:
  od_dtype dtype_;
  Goal goal_ = Goal::kOutput;
  bool takes_sizes_;
};

struct GeneralConvolution : common::GeneralConvolution {
  using common::GeneralConvolution::GeneralConvolution;
  void operator()(od::Call& call, od::Tensor input, od::Tensor filter) const {
    const common::GeneralShape shape = Resolve(input.dims(), filter.dims());
    const Volume& g = shape.volume;
    WithReal(input.dtype(), [&]<class T>() {
      const ResultAs<T> y(call, call.Output(0, shape.result));
      if (y.size() == 0) return;
      const T* x = ElementsAs<T>(call, input);
      T* sums = y.data();
      if (channels_first()) {
        T* permuted = call.Scratch<T>(input.size()).data();
        Permute(call, Sizes(g.batch, g.channels, g.cells()), Sizes(0, 2, 1), sizeof(T), x,
                permuted);
        x = permuted;
        sums = call.Scratch<T>(y.size()).data();
      }
      ZeroBytes(call, sums, y.size() * sizeof(T));
      ConvolveVolume<T>(call, g, filter.dims(), Goal::kOutput,
                        {x, ElementsAs<T>(call, filter), nullptr, sums});
      if (channels_first()) {
        Permute(call, Sizes(g.batch, g.pixels(), shape.out_channels), Sizes(0, 2, 1), sizeof(T),
                sums, y.data());
      }
      y.Finish();
    });
  }
};

// The largest sum of a cell and the filter's element, for each window and channel.
struct Dilation : VolumeKernel {
  using VolumeKernel::VolumeKernel;
  Volume Geometry(od::Tensor input, od::Tensor filter) const {
    filter.RequireRank(3, "filter");
    const Volume g = Resolve(input.dims(), Sizes(1, filter.dim(0), filter.dim(1), 1), strides);
    od::Require(filter.dim(2) == g.channels, "the input has ", g.channels,
                " channels, but the filter has ", filter.dim(2));
    return g;
  }

  void operator()(od::Call& call, od::Tensor input, od::Tensor filter) const {
    const Volume g = Geometry(input, filter);
    const int64_t width = g.channels;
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

// Each output's gradient goes to the cell, or the tap, of the first largest sum under its window.
class DilationBackprop : Dilation {
 public:
  explicit DilationBackprop(const od::Node& node)
      : Dilation(node), is_by_filter_(node.op().ends_with("Filter")) {}

  void operator()(od::Call& call, od::Tensor input, od::Tensor filter, od::Tensor gradient) const {
    const Volume g = Geometry(input, filter);
    const int64_t width = g.channels;
    RequireDims(gradient, g.OutputDims(width), "out_backprop");
    WithReal(dtype, [&]<class T>() {
      const T* x = ElementsAs<T>(call, input);
      const T* w = ElementsAs<T>(call, filter);
      const T* dy = ElementsAs<T>(call, gradient);
      OutputVolume<T>(call, false, is_by_filter_ ? filter.dims() : input.dims(), [&](T* sums) {
        for (int64_t i = 0; i < gradient.size(); ++i) {
          const int64_t c = i % width;
          if (c == 0) call.CheckCancelled();
          int64_t winner = -1;
          T best = 0;
          g.ForEachTap(i / width, [&](int64_t tap, int64_t cell) {
            const T sum = x[cell * width + c] + w[tap * width + c];
            if (winner >= 0 && !(sum > best)) return;
            best = sum;
            winner = is_by_filter_ ? tap : cell;
          });
          if (winner >= 0) sums[winner * width + c] += dy[i];
        }
      });
    });
  }

 private:
  bool is_by_filter_;
};

struct Patches : VolumeKernel {
  using VolumeKernel::VolumeKernel;
  void operator()(od::Call& call, od::Tensor images) const {
    const Volume g = Window(call, images.dims());
    const od::MutableTensor patches =
        ZeroOutput(call, 0, g.OutputDims(CheckedMultiply(g.taps(), g.channels)));
    if (patches.size() == 0) return;
    const int64_t width = RowBytes(images, rank - 1);
    ForEachPixel(call, g, false, [&](int64_t pixel) {
      g.ForEachTap(pixel, [&](int64_t tap, int64_t cell) {
        std::memcpy(patches.mutable_bytes() + (pixel * g.taps() + tap) * width,
                    images.bytes() + cell * width, width);
      });
    });
  }
};

}  // namespace

void RegisterConvolution(od::Plugin& plugin) {
  static constexpr std::array kOps = {std::pair{"", Goal::kOutput},
                                      std::pair{"BackpropInput", Goal::kInputGradient},
                                      std::pair{"BackpropFilter", Goal::kFilterGradient}};
  for (const char* family : {"Conv2D", "DepthwiseConv2dNative"}) {
    for (const auto& [suffix, goal] : kOps) {
      plugin.KernelWith<Convolution>(od::Text(family, suffix).c_str(), {}, &goal);
    }
  }
  for (const char* op : {"Conv3D", "Conv3DBackpropInput", "Conv3DBackpropInputV2",
                         "Conv3DBackpropFilter", "Conv3DBackpropFilterV2"})
    plugin.Kernel<Convolution3D>(op);
  plugin.Kernel<Dilation>("Dilation2D");
  plugin.Kernel<DilationBackprop>("Dilation2DBackpropInput");
  plugin.Kernel<DilationBackprop>("Dilation2DBackpropFilter");
  plugin.Kernel<Patches>("ExtractImagePatches");
  plugin.Kernel<Patches>("ExtractVolumePatches");
  plugin.Kernel<GeneralConvolution>("Conv");
}

}  // namespace portable
