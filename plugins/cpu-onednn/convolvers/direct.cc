// Convolutions as products of the patches with the filter, on the plugin's own loops.

#include "convolvers/convolver.h"

namespace tuned {
namespace {

using common::WindowGeometry;

// The output channels that one task computes, where they are shared out.
constexpr int64_t kPartWidth = 64;

int64_t PixelsOf(const WindowGeometry& g) { return g.batch * g.rows.output * g.cols.output; }

// Whether threads had better share out the filter than the pixels. Each then reads all pixels, most
// of which another core has written.
bool FilterOutweighsPixels(const WindowGeometry& g) {
  return g.groups == 1 && g.out_channels >= 2 * kPartWidth &&
         FilterFloats(g) > 3 * PixelsOf(g) * (g.in_channels + g.out_channels);
}

// How many pixels make a block: enough to repay reading the filter, and few enough to stay in the
// cache and to give every thread some.
int64_t BlockPixels(const WindowGeometry& g) {
  constexpr int64_t kFewest = 24;
  constexpr int64_t kMost = 384;
  if (FilterOutweighsPixels(g)) return kMost;
  const int64_t worthwhile = std::clamp<int64_t>(
      2 * kGrainMultiplyAdds / (FilterFloats(g) + 16 * g.out_channels), kFewest, 4096);
  const auto blocks = static_cast<int64_t>(
      std::bit_floor<uint64_t>(std::clamp<int64_t>(PixelsOf(g) / worthwhile, 1, 8)));
  return std::min(CeilDiv(PixelsOf(g), blocks), std::max(kMost, worthwhile));
}

class Forward : public Convolver {
 public:
  Forward(const Context& context, const WindowGeometry& geometry)
      : context_(context), geometry_(geometry), patches_(geometry, BlockPixels(geometry)) {}

  void Run(const od::Call& call, const float* x, const float* filter, float* y, Epilogue epilogue,
           PackedWeights* weights) const override {
    const WindowGeometry& g = geometry_;
    const int64_t groups = g.groups;
    const int64_t width = g.out_channels / groups;
    const bool is_parted =
        FilterOutweighsPixels(g) && PixelsOf(g) * FilterFloats(g) >= 2 * kGrainMultiplyAdds;
    const int64_t part_width = is_parted ? kPartWidth : width;
    const int64_t parts = CeilDiv(width, part_width);

    const MatrixRoutines& matrix = context_.matrix;
    Product whole{.n = g.out_channels,
                  .k = std::ssize(patches_.taps()),
                  .a_rows = {.table = patches_.pixels().data()},
                  .a_cols = {.table = patches_.taps().data()},
                  .b = filter,
                  .b_stride = g.out_channels,
                  .c_stride = g.out_channels};
    whole.is_flat = std::ssize(patches_.pixels()) <= Product::kFlatRows;
    if (weights != nullptr && g.groups == 1 && !whole.is_flat && whole.n > matrix.panel_width) {
      const auto pack = [&](float* panels) { matrix.pack(whole, matrix.panel_width, panels); };
      if (const float* panels = weights->Get(PackedWeights::kPanels, whole.k, whole.n,
                                             whole.PackedFloats(matrix.panel_width), pack))
        whole.UsePacked(panels, matrix.panel_width);
    }

    const WorkerScratch staging(call, patches_.staging_floats());
    call.ParallelFor(patches_.block_count() * parts, 1, [&](int64_t task, int64_t, int worker) {
      const Patches::Block block = patches_.Prepare(x, task / parts, staging[worker]);
      const int64_t part = task % parts * part_width;
      for (int64_t group = 0; group < groups; ++group) {
        const int64_t channel = group * width + part;
        Product product = whole;
        product.m = block.pixels;
        product.n = std::min(part_width, width - part);
        product.a = block.origin + group * (g.in_channels / groups);
        product.b = whole.BFromColumn(channel);
        product.c = y + block.first_pixel * g.out_channels + channel;
        product.epilogue = epilogue.From(channel);
        matrix.multiply(product);
      }
    });
  }

 private:
  const Context& context_;
  WindowGeometry geometry_;
  Patches patches_;
};

class DepthwiseForward : public Convolver {
 public:
  DepthwiseForward(const Context& context, const WindowGeometry& geometry)
      : context_(context), geometry_(geometry) {}

  void Run(const od::Call& call, const float* x, const float* filter, float* y, Epilogue epilogue,
           PackedWeights* /*weights*/) const override {
    const WindowGeometry& g = geometry_;
    const Depthwise depthwise{g.rows, g.cols, g.in_channels, filter, epilogue};
    // Each multiply-add loads its own operands, and so costs some four times a product's.
    const int64_t grain = CeilDiv(kGrainMultiplyAdds / 4, g.cols.output * FilterFloats(g));
    call.ParallelFor(g.batch * g.rows.output, grain, [&](int64_t begin, int64_t end) {
      context_.depthwise(depthwise, x, y, {begin, end});
    });
  }

 private:
  const Context& context_;
  WindowGeometry geometry_;
};

// The transposed patches times the output's gradient.
class FilterGradient : public Convolver {
 public:
  FilterGradient(const Context& context, const WindowGeometry& geometry)
      : context_(context), geometry_(geometry), patches_(geometry, BlockPixels(geometry)) {}

  void Run(const od::Call& call, const float* x, const float* dy, float* result,
           Epilogue /*epilogue*/, PackedWeights* /*weights*/) const override {
    const WindowGeometry& g = geometry_;
    const int64_t size = FilterFloats(g);
    const int64_t width = g.out_channels / g.groups;
    const int64_t grain = BlocksInSlice(patches_, size);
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
  if (pass == Pass::kForward && IsDepthwise(geometry))
    return std::make_unique<DepthwiseForward>(context, geometry);
  if (pass == Pass::kForward) return std::make_unique<Forward>(context, geometry);
  return std::make_unique<FilterGradient>(context, geometry);
}

}  // namespace tuned
