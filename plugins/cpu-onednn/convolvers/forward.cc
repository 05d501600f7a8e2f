// Convolutions as products of the patches with the filter, on the plugin's own loops.

#include "convolvers/convolver.h"
#include "convolvers/depthwise_image.h"
#include "convolvers/pixel_groups.h"

namespace tuned {
namespace {

using od::Interval;
using od::WindowGeometry;

int64_t PixelsOf(const WindowGeometry& g) { return g.batch * g.rows.output * g.cols.output; }

class Pointwise : public Convolver {
 public:
  Pointwise(const Context& context, const WindowGeometry& geometry)
      : geometry_(geometry), gemm_(context) {}

  void Run(const od::Call& call, const Operands& operands) override {
    const Product product{.m = PixelsOf(geometry_),
                          .n = geometry_.out_channels,
                          .k = geometry_.in_channels,
                          .a = operands.first.first,
                          .a_rows = {operands.first.stride},
                          .a_cols = {1},
                          .b = operands.second,
                          .b_stride = geometry_.out_channels,
                          .c = operands.result.first,
                          .c_stride = operands.result.stride};
    gemm_.Run(call,
              {.product = product, .absorbed = operands.absorbed, .dense_c_stride = product.n});
  }

 private:
  WindowGeometry geometry_;
  Gemm gemm_;
};

WindowGeometry EveryNth(WindowGeometry g, int64_t step) {
  for (od::WindowAxis* axis : {&g.rows, &g.cols}) {
    axis->output = CeilDiv(axis->output, step);
    axis->stride *= step;
  }
  return g;
}

class Windowed : public Convolver {
 public:
  Windowed(const Context& context, const WindowGeometry& geometry, int64_t step = 1)
      : context_(context),
        geometry_(EveryNth(geometry, step)),
        lattice_{step, geometry.rows.output, geometry.cols.output},
        row_runs_(FindTapRuns(geometry_.rows)),
        col_runs_(FindTapRuns(geometry_.cols)) {}

  void Run(const od::Call& call, const Operands& operands) override {
    WindowGeometry g = geometry_;
    if (operands.arithmetic != Arithmetic::kFloat) g.in_channels = operands.first.stride;
    if (operands.first.stride != pixel_stride_) {
      taps_ = FindTerms(g, operands.first.stride);
      pixel_stride_ = operands.first.stride;
    }
    const int64_t width = g.out_channels / g.groups;
    const Tiling::Problem problem{
        g.groups,       PixelsOf(g),   width, std::ssize(taps_), g.in_channels / g.groups,
        context_.lanes, call.threads()};
    const Tiling& tiling = tilings_.Get(problem, [&] { return Tiling(problem); });
    workers_.resize(call.threads());
    tiling.ForEachTile(call, [&](const Tiling::Tile& tile, int worker) {
      const int64_t channel = tile.matrix * width + tile.cols.begin;
      Product product{.n = tile.cols.size(),
                      .k = std::ssize(taps_),
                      .a = operands.first.first + tile.matrix * (g.in_channels / g.groups),
                      .a_cols = {.table = taps_.data()},
                      .b = operands.second + channel,
                      .b_stride = g.out_channels,
                      .c = operands.result.first + channel,
                      .c_stride = operands.result.stride,
                      .epilogue = operands.absorbed.epilogue.in_registers().From(channel, channel),
                      .arithmetic = operands.arithmetic};
      if (tile.cols.end < width) product.next_b = product.b + product.n;
      ForEachBand(tile.rows, Product::kBlockRows, [&](Interval pixels) {
        workers_[worker].groups.SetRows({g, row_runs_, col_runs_, pixel_stride_, lattice_}, pixels,
                                        product);
        context_.matrix.multiply(product);
        const Rows<float> band{operands.result[pixels.begin] + channel, product.c_stride};
        operands.absorbed.epilogue.ApplyRest({pixels.begin * g.out_channels + channel,
                                              g.out_channels,
                                              product.m,
                                              product.n,
                                              {band.first, band.stride},
                                              band});
      });
    });
  }

 private:
  struct alignas(64) Worker {
    PixelGroups groups;
  };

  const Context& context_;
  WindowGeometry geometry_;
  Lattice lattice_;
  std::vector<TapRun> row_runs_, col_runs_;
  std::vector<int64_t> taps_;  // from a window's first cell to each of its terms
  int64_t pixel_stride_ = 0;   // of the input, for those
  PlanCache<Tiling, Tiling::Problem> tilings_;
  std::vector<Worker> workers_;
};

class DepthwiseForward : public Convolver {
 public:
  DepthwiseForward(const Context& context, const WindowGeometry& geometry)
      : context_(context), geometry_(geometry), windowed_(context, geometry) {}

  void Run(const od::Call& call, const Operands& operands) override {
    const WindowGeometry& g = geometry_;
    const int64_t channels = g.in_channels;
    if (operands.first.stride != channels || operands.result.stride != channels)
      return windowed_.Run(call, operands);
    // Each multiply-add loads its own operands, and so costs some four times a product's.
    const int64_t lines = g.batch * g.rows.output;
    const int64_t worthwhile = lines * g.cols.output * FilterFloats(g) / (kGrainMultiplyAdds / 4);
    ForEachShare(call, lines, worthwhile, [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        const int64_t image = line / g.rows.output;
        const DepthwiseImage convolution(context_, g, operands, image, {0, channels});
        convolution.Run(line % g.rows.output,
                        {operands.first[image * g.rows.input * g.cols.input], 0, g.rows.input});
      }
    });
  }

 private:
  const Context& context_;
  WindowGeometry geometry_;
  Windowed windowed_;  // for pixels that lie apart
};

}  // namespace

std::unique_ptr<Convolver> MakeWindowed(const Context& context, const WindowGeometry& geometry) {
  return std::make_unique<Windowed>(context, geometry);
}

std::unique_ptr<Convolver> MakeSparseForward(const Context& context, const WindowGeometry& geometry,
                                             int64_t step) {
  return std::make_unique<Windowed>(context, geometry, step);
}

std::unique_ptr<Convolver> MakeForward(const Context& context, const WindowGeometry& geometry) {
  if (IsPointwise(geometry)) return std::make_unique<Pointwise>(context, geometry);
  if (IsDepthwise(geometry)) return std::make_unique<DepthwiseForward>(context, geometry);
  return std::make_unique<Windowed>(context, geometry);
}

}  // namespace tuned
