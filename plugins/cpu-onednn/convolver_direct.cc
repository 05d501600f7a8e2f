// Convolutions as products of the patches with the filter, on the plugin's own loops.

#include "convolver.h"
#include "patches.h"

namespace tuned {
namespace {

using common::WindowGeometry;

// How many pixels make a block: enough to repay reading the filter, and few enough to stay in the
// cache and to give every thread some.
int64_t BlockPixels(const WindowGeometry& g) {
  const int64_t all = g.batch * g.rows.output * g.cols.output;
  const int64_t worthwhile = kGrainMultiplyAdds / (FilterFloats(g) + 8 * g.out_channels);
  return std::max(std::clamp<int64_t>(CeilDiv(all, 8), 96, 384),
                  std::min<int64_t>(worthwhile, 4096));
}

// The input's gradient is a convolution too: of the output's gradient, spread out by the strides,
// with the filter turned around.
WindowGeometry Reversed(WindowGeometry g) {
  std::swap(g.in_channels, g.out_channels);
  for (common::WindowAxis* axis : {&g.rows, &g.cols}) {
    std::swap(axis->input, axis->output);
    axis->pad_before = (axis->window - 1) * axis->dilation - axis->pad_before;
    axis->stride = 1;
  }
  return g;
}

class Forward : public Convolver {
 public:
  Forward(const Context& context, const WindowGeometry& geometry,
          std::array<int64_t, 2> spread = {1, 1})
      : context_(context), geometry_(geometry), patches_(geometry, spread, BlockPixels(geometry)) {}

  void Run(const od::Call& call, const float* x, const float* filter, float* y,
           Epilogue epilogue) const override {
    const WindowGeometry& g = geometry_;
    const bool is_depthwise =
        g.groups > 1 && g.groups == g.in_channels && g.groups == g.out_channels;
    const int64_t groups = is_depthwise ? 1 : g.groups;
    const int64_t width = g.out_channels / groups;
    // When the blocks are too few for the threads, the output channels are shared out too.
    constexpr int64_t kPartWidth = 64;
    const bool is_parted =
        !is_depthwise && patches_.block_count() < 8 &&
        std::ssize(patches_.pixels()) * FilterFloats(g) / CeilDiv(width, kPartWidth) >=
            kGrainMultiplyAdds;
    const int64_t part_width = is_parted ? kPartWidth : width;
    const int64_t parts = CeilDiv(width, part_width);

    const WorkerScratch staging(call, patches_.staging_floats());
    call.ParallelFor(patches_.block_count() * parts, 1, [&](int64_t task, int64_t, int worker) {
      const Patches::Block block = patches_.Prepare(x, task / parts, staging[worker]);
      const int64_t part = task % parts * part_width;
      for (int64_t group = 0; group < groups; ++group) {
        const int64_t channel = group * width + part;
        const Product product{.m = block.pixels,
                              .n = std::min(part_width, width - part),
                              .k = std::ssize(patches_.taps()),
                              .a = block.origin + group * (g.in_channels / groups),
                              .a_rows = {.table = patches_.pixels().data()},
                              .a_cols = {.table = patches_.taps().data()},
                              .b = filter + channel,
                              .b_stride = g.out_channels,
                              .c = y + block.first_pixel * g.out_channels + channel,
                              .c_stride = g.out_channels,
                              .epilogue = epilogue.From(channel)};
        (is_depthwise ? context_.matrix.multiply_depthwise : context_.matrix.multiply)(product);
      }
    });
  }

 private:
  const Context& context_;
  WindowGeometry geometry_;
  Patches patches_;
};

class InputGradient : public Convolver {
 public:
  InputGradient(const Context& context, const WindowGeometry& geometry)
      : context_(context),
        geometry_(geometry),
        reversed_(context, Reversed(geometry), {geometry.rows.stride, geometry.cols.stride}) {}

  void Run(const od::Call& call, const float* dy, const float* filter, float* dx,
           Epilogue /*epilogue*/) const override {
    const WindowGeometry& g = geometry_;
    const int64_t taps = g.rows.window * g.cols.window;
    const int64_t tap_floats = FilterFloats(g) / taps;
    const int64_t in = g.in_channels / g.groups;
    const int64_t out = g.out_channels / g.groups;
    float* turned = call.Scratch<float>(FilterFloats(g)).data();
    call.ParallelFor(taps, CeilDiv(kGrainElements, tap_floats), [&](int64_t tap, int64_t end) {
      for (; tap < end; ++tap) {
        for (int64_t group = 0; group < g.groups; ++group) {
          context_.matrix.transpose(filter + tap * tap_floats + group * out, g.out_channels,
                                    turned + (taps - 1 - tap) * tap_floats + group * in,
                                    g.in_channels, in, out);
        }
      }
    });
    reversed_.Run(call, dy, turned, dx, {});
  }

 private:
  const Context& context_;
  WindowGeometry geometry_;
  Forward reversed_;
};

// The transposed patches times the output's gradient.
class FilterGradient : public Convolver {
 public:
  FilterGradient(const Context& context, const WindowGeometry& geometry)
      : context_(context), geometry_(geometry), patches_(geometry, {1, 1}, BlockPixels(geometry)) {}

  void Run(const od::Call& call, const float* x, const float* dy, float* result,
           Epilogue /*epilogue*/) const override {
    const WindowGeometry& g = geometry_;
    const int64_t size = FilterFloats(g);
    const int64_t width = g.out_channels / g.groups;
    const int64_t grain = CeilDiv(patches_.block_count(), kMaxPartialFilters);
    const int64_t slices = CeilDiv(patches_.block_count(), grain);
    float* partials = call.Scratch<float>(slices * size).data();
    const WorkerScratch staging(call, patches_.staging_floats());
    call.ParallelFor(patches_.block_count(), grain, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t index = begin; index < end; ++index) {
        const Patches::Block block = patches_.Prepare(x, index, staging[worker]);
        for (int64_t group = 0; group < g.groups; ++group) {
          context_.matrix.multiply({.m = std::ssize(patches_.taps()),
                                    .n = width,
                                    .k = block.pixels,
                                    .a = block.origin + group * (g.in_channels / g.groups),
                                    .a_rows = {.table = patches_.taps().data()},
                                    .a_cols = {.table = patches_.pixels().data()},
                                    .b = dy + block.first_pixel * g.out_channels + group * width,
                                    .b_stride = g.out_channels,
                                    .c = partials + begin / grain * size + group * width,
                                    .c_stride = g.out_channels,
                                    .accumulate = index > begin});
        }
      }
    });
    SumRows(call, context_, partials, slices, result, size);
  }

 private:
  const Context& context_;
  WindowGeometry geometry_;
  Patches patches_;
};

}  // namespace

std::unique_ptr<Convolver> MakeDirectConvolver(const Context& context, Pass pass,
                                               const WindowGeometry& geometry) {
  if (pass == Pass::kForward) return std::make_unique<Forward>(context, geometry);
  if (pass == Pass::kInputGradient) return std::make_unique<InputGradient>(context, geometry);
  return std::make_unique<FilterGradient>(context, geometry);
}

}  // namespace tuned
