// Average and maximum pooling, and their gradients.
#include <cmath>

#include "common/window.h"
#include "drivers/cancellable.h"
#include "drivers/wide.h"
#include "families.h"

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
void ForEachPatch(od::Call& call, const common::WindowGeometry& g, Split split, const Body& body) {
  if (od::Product(g.OutputDims()) == 0) return;
  const int64_t channels = g.channels_first ? 1 : g.in_channels;
  const int64_t images = g.channels_first ? g.batch * g.in_channels : g.batch;
  const int64_t cells =
      std::min(g.rows.window, g.rows.input) * std::min(g.cols.window, g.cols.input);
  int64_t grain = Grain(g.cols.output * channels * cells);
  if (split == Split::kImages) grain = CeilDiv(grain, g.rows.output) * g.rows.output;
  CancellableFor(call, images * g.rows.output, grain, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const common::Interval rows = g.rows.Cells(line % g.rows.output);
      const int64_t top = (line / g.rows.output * g.rows.input + rows.begin) * g.cols.input;
      for (int64_t x = 0; x < g.cols.output; ++x) {
        const common::Interval cols = g.cols.Cells(x);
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
  common::Window window;
};

struct AvgPool : PoolingKernel {
  using PoolingKernel::PoolingKernel;
  void operator()(od::Call& call, od::Tensor value) const {
    const common::WindowGeometry g = window.Pool(value.dims());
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
    const common::WindowGeometry g =
        window.Pool(common::ReadDims4(input_shape, "orig_input_shape"));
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

struct MaxPool : PoolingKernel {
  using PoolingKernel::PoolingKernel;
  void operator()(od::Call& call, od::Tensor input) const {
    const common::WindowGeometry g = window.Pool(input.dims());
    const WideResult output(call, call.Output(0, g.OutputDims()));
    const std::byte* x = Widen(call, input);
    ForEachPatch(call, g, Split::kRows, [&](const auto& patch) {
      Dispatch(WideDType(input.dtype()), kWideFloats + kPooledIntegers, [&]<class T>() {
        FindMaxima(patch, reinterpret_cast<const T*>(x), output.data<T>() + patch.output);
      });
    });
    output.Finish();
  }
};

struct MaxPoolGrad : PoolingKernel {
  using PoolingKernel::PoolingKernel;
  void operator()(od::Call& call, od::Tensor input, od::Tensor output, od::Tensor gradient) const {
    const common::WindowGeometry g = window.Pool(input.dims());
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
    const common::WindowGeometry g = window.Pool(input.dims());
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

}  // namespace

void RegisterPooling(od::Plugin& plugin) {
  const od_constraint floats = od::Where("T", od::kFloats);
  plugin.Kernel<AvgPool>("AvgPool", {floats});
  plugin.Kernel<AvgPoolGrad>("AvgPoolGrad", {floats});
  plugin.Kernel<MaxPool>("MaxPool", {od::Where("T", od::kFloats + kPooledIntegers)});
  plugin.Kernel<MaxPoolGrad>("MaxPoolGrad", {floats});
  plugin.Kernel<MaxPoolGradGrad>("MaxPoolGradGrad", {floats});
}

}  // namespace portable
