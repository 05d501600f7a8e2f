// The gradient of a convolution's filter, on the plugin's own loops.

#include <bit>

#include "common/convolution.h"
#include "convolvers/convolver.h"

namespace tuned {
namespace {

using od::WindowGeometry;

int64_t PixelsOf(const WindowGeometry& g) { return g.batch * g.rows.output * g.cols.output; }

// How many pixels make a block: enough to repay adding to the gradient, and few enough to stay in
// the cache and to give every thread some.
int64_t BlockPixels(const WindowGeometry& g) {
  constexpr int64_t kFewest = 24;
  constexpr int64_t kMost = 384;
  const int64_t worthwhile = std::clamp<int64_t>(
      2 * kGrainMultiplyAdds / (FilterFloats(g) + 16 * g.out_channels), kFewest, 4096);
  const auto blocks = static_cast<int64_t>(
      std::bit_floor<uint64_t>(std::clamp<int64_t>(PixelsOf(g) / worthwhile, 1, 8)));
  return std::min(CeilDiv(PixelsOf(g), blocks), std::max(kMost, worthwhile));
}

// The transposed patches times the output's gradient.
class FilterGradient : public Convolver {
 public:
  FilterGradient(const Context& context, const WindowGeometry& geometry)
      : context_(context), geometry_(geometry), patches_(geometry, BlockPixels(geometry)) {}

  void Run(const od::Call& call, const Operands& operands) override {
    const float* x = operands.first.first;
    const float* dy = operands.second;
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
    SumRows(call, context_, partials, slices, operands.result.first, size);
  }

 private:
  const Context& context_;
  WindowGeometry geometry_;
  Patches patches_;
};

class Termwise : public Convolver {
 public:
  Termwise(const Context& context, const WindowGeometry& geometry)
      : context_(context), geometry_(geometry) {}

  void Run(const od::Call& call, const Operands& operands) override {
    const common::DirectConvolution<float> direct(geometry_);
    const int64_t size = FilterFloats(geometry_);
    const int64_t grain = CeilDiv(PixelsOf(geometry_), MostSlices(size));
    const int64_t slices = CeilDiv(PixelsOf(geometry_), grain);
    float* partials = call.Scratch<float>(slices * size).data();
    call.ParallelFor(PixelsOf(geometry_), grain, [&](int64_t begin, int64_t end, int worker) {
      float* partial = partials + begin / grain * size;
      std::fill_n(partial, size, 0.F);
      direct.Add(common::Goal::kFilterGradient,
                 {operands.first.first, nullptr, operands.second, partial}, begin, end, worker);
    });
    SumRows(call, context_, partials, slices, operands.result.first, size);
  }

 private:
  const Context& context_;
  WindowGeometry geometry_;
};

}  // namespace

std::unique_ptr<Convolver> MakeFilterGradient(const Context& context,
                                              const WindowGeometry& geometry) {
  return std::make_unique<FilterGradient>(context, geometry);
}

std::unique_ptr<Convolver> MakeTermwiseFilterGradient(const Context& context,
                                                      const WindowGeometry& geometry) {
  return std::make_unique<Termwise>(context, geometry);
}

}  // namespace tuned
