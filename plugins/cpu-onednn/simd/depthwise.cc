// Depthwise convolution. It reads the input in place and skips the padding. Vectors run along the
// channels, and a tile of adjacent pixels shares the loads of the cells that their windows overlap
// in.

#include "simd/targets.h"
#define HWY_TARGET_INCLUDE "simd/depthwise.cc"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tuned::HWY_NAMESPACE {
namespace {

using common::Interval;

constexpr int kPixels = kRegisters == 32 ? 8 : 6;

// Up to kPixels adjacent outputs. The loops take a copy, which their stores cannot alias.
struct Tile {
  const float* x;       // the first cell of the first input row that counts; it may be padding
  const float* filter;  // that row's taps
  int64_t rows;         // how many count
  Interval cells;       // of a row, from `x` on: those that exist, and that an output needs
  int64_t first_pixel;  // in the whole output
  int64_t pixels;
};

// With kWindow and kStride 0, they are the geometry's. The branches go the same way for all
// channels, so the CPU predicts them.
template <int kWindow, int kStride>
[[gnu::flatten]] void ConvolveTile(const Depthwise& d, Tile tile, float* y) {
  const int64_t channels = d.channels;
  const int64_t x_step = d.rows.dilation * d.cols.input * channels;
  const int64_t filter_step = d.cols.window * channels;
  const Epilogue epilogue = d.epilogue;
  const auto bits_below = [](int64_t count) {
    return (uint64_t{1} << std::clamp<int64_t>(count, 0, 63)) - 1;
  };
  const uint64_t present = bits_below(tile.cells.end) & ~bits_below(tile.cells.begin);
  y += tile.first_pixel * channels;
  ForEachVector(channels, [&](int64_t i, auto access) {
    Vec sums[kPixels];
    SetToZero(sums);
    const float* x = tile.x + i;
    const float* filter = tile.filter + i;
    for (int64_t row = 0; row < tile.rows; ++row, x += x_step, filter += filter_step) {
      if constexpr (kWindow == 0) {
        for (int64_t tap = 0; tap < d.cols.window; ++tap) {
          const Vec weights = access.Load(filter + tap * channels);
          Unrolled<kPixels>([&](int p) {
            const int64_t cell = p * d.cols.stride + tap * d.cols.dilation;
            if (cell < tile.cells.begin || cell >= tile.cells.end) return;
            sums[p] = hn::MulAdd(access.Load(x + cell * channels), weights, sums[p]);
          });
        }
      } else {
        Vec weights[kWindow];
        Unrolled<kWindow>([&](int tap) { weights[tap] = access.Load(filter + tap * channels); });
        const float* cell = x;
        Unrolled<(kPixels - 1) * kStride + kWindow>([&](auto at) {
          if (HWY_LIKELY((present >> at & 1U) != 0)) {
            const Vec value = access.Load(cell);
            Unrolled<kPixels>([&](auto p) {
              if constexpr (constexpr int kTap = at - p * kStride; kTap >= 0 && kTap < kWindow)
                sums[p] = hn::MulAdd(value, weights[kTap], sums[p]);
            });
          }
          cell += channels;
        });
      }
    }
    const auto pixel_of = [&](int p) {
      return tile.first_pixel + std::min<int64_t>(p, tile.pixels - 1);
    };
    ApplyEpilogue(epilogue, i, access, pixel_of, sums);
    Unrolled<kPixels>([&](int p) {
      if (HWY_LIKELY(p < tile.pixels)) access.Store(y + p * channels + i, sums[p]);
    });
  });
}

auto ChooseLoop(const common::WindowAxis& cols) {
  const auto is = [&](int window, int stride) {
    return cols.window == window && cols.stride == stride && cols.dilation == 1;
  };
  if (is(3, 1)) return ConvolveTile<3, 1>;
  if (is(3, 2)) return ConvolveTile<3, 2>;
  if (is(5, 1)) return ConvolveTile<5, 1>;
  if (is(5, 2)) return ConvolveTile<5, 2>;
  if (is(7, 1)) return ConvolveTile<7, 1>;
  return ConvolveTile<0, 0>;
}

void ConvolveDepthwise(const Depthwise& d, const float* x, float* y, Interval rows) {
  const auto convolve = ChooseLoop(d.cols);
  const int64_t span = (d.cols.window - 1) * d.cols.dilation + 1;
  for (int64_t index = rows.begin; index < rows.end; ++index) {
    const int64_t row = index % d.rows.output;
    const Interval taps = d.rows.Taps(row);
    const int64_t first_row =
        index / d.rows.output * d.rows.input + d.rows.Start(row) + taps.begin * d.rows.dilation;
    for (int64_t col = 0; col < d.cols.output; col += kPixels) {
      const int64_t pixels = std::min<int64_t>(kPixels, d.cols.output - col);
      const int64_t start = d.cols.Start(col);
      const int64_t needed = (pixels - 1) * d.cols.stride + span;
      convolve(d,
               {.x = x + (first_row * d.cols.input + start) * d.channels,
                .filter = d.filter + taps.begin * d.cols.window * d.channels,
                .rows = taps.size(),
                .cells = {-start, std::min(needed, d.cols.input - start)},
                .first_pixel = index * d.cols.output + col,
                .pixels = pixels},
               y);
    }
  }
}

}  // namespace

void AddDepthwiseRoutines(Routines& routines) { routines.depthwise = ConvolveDepthwise; }

}  // namespace tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
