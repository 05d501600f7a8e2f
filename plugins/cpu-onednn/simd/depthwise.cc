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

constexpr int kTilePixels = kRegisters == 32 ? 8 : 6;
constexpr int kFewestPixels = 5;

// One row of outputs. The loops take a copy, which their stores cannot alias.
struct Line {
  const float* x;       // the first input row that counts
  const float* filter;  // its taps
  int64_t rows;         // how many count
  float* y;
};

// For a pixel whose window the image's edge cuts.
[[gnu::flatten]] void ConvolvePixel(const Depthwise& d, Line line, int64_t col) {
  const int64_t channels = d.channels;
  const Interval taps = d.cols.Taps(col);
  const float* first = line.x + d.cols.Start(col) * channels;
  ForEachBlock(channels, [&](int64_t i, auto vectors, auto access) {
    Vec sums[vectors];
    SetToZero(sums);
    for (int64_t row = 0; row < line.rows; ++row) {
      for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
        const float* x =
            first + (row * d.rows.dilation * d.cols.input + tap * d.cols.dilation) * channels + i;
        const float* filter = line.filter + (row * d.cols.window + tap) * channels + i;
        Unrolled<vectors>([&](int v) {
          sums[v] =
              hn::MulAdd(access.Load(x + v * kLanes), access.Load(filter + v * kLanes), sums[v]);
        });
      }
    }
    Unrolled<vectors>([&](int v) {
      access.Store(line.y + col * channels + i + v * kLanes,
                   VectorEpilogue(d.epilogue, i + v * kLanes, access)(sums[v]));
    });
  });
}

// With kWindow and kStride 0, they are the geometry's.
template <int kPixels, int kWindow, int kStride>
[[gnu::flatten]] void ConvolveTile(const Depthwise& d, Line line, int64_t col) {
  const int64_t channels = d.channels;
  const int64_t x_step = d.rows.dilation * d.cols.input * channels;
  const int64_t filter_step = d.cols.window * channels;
  const int64_t first = d.cols.Start(col) * channels;
  const Epilogue epilogue = d.epilogue;
  ForEachVector(channels, [&](int64_t i, auto access) {
    Vec sums[kPixels];
    SetToZero(sums);
    const float* x = line.x + first + i;
    const float* filter = line.filter + i;
    for (int64_t row = 0; row < line.rows; ++row, x += x_step, filter += filter_step) {
      if constexpr (kWindow == 0) {
        for (int64_t tap = 0; tap < d.cols.window; ++tap) {
          const Vec weights = access.Load(filter + tap * channels);
          Unrolled<kPixels>([&](int p) {
            const int64_t cell = p * d.cols.stride + tap * d.cols.dilation;
            sums[p] = hn::MulAdd(access.Load(x + cell * channels), weights, sums[p]);
          });
        }
      } else {
        Vec weights[kWindow];
        Unrolled<kWindow>([&](int tap) { weights[tap] = access.Load(filter + tap * channels); });
        const float* cell = x;
        Unrolled<(kPixels - 1) * kStride + kWindow>([&](auto at) {
          const Vec value = access.Load(std::exchange(cell, cell + channels));
          Unrolled<kPixels>([&](auto p) {
            if constexpr (constexpr int kTap = at - p * kStride; kTap >= 0 && kTap < kWindow)
              sums[p] = hn::MulAdd(value, weights[kTap], sums[p]);
          });
        });
      }
    }
    const VectorEpilogue apply(epilogue, i, access);
    Unrolled<kPixels>(
        [&](int p) { access.Store(line.y + (col + p) * channels + i, apply(sums[p])); });
  });
}

// The last tile overlaps the one before it.
template <int kPixels, int kWindow, int kStride>
void ConvolveInside(const Depthwise& d, const Line& line, Interval cols) {
  if (cols.size() >= kPixels) {
    for (int64_t col = cols.begin; col < cols.end; col += kPixels)
      ConvolveTile<kPixels, kWindow, kStride>(d, line, std::min(col, cols.end - kPixels));
  } else if constexpr (kPixels > kFewestPixels) {
    ConvolveInside<kFewestPixels, kWindow, kStride>(d, line, cols);
  } else {
    for (int64_t col = cols.begin; col < cols.end; ++col) ConvolvePixel(d, line, col);
  }
}

auto ChooseInside(const common::WindowAxis& cols) {
  const auto is = [&](int window, int stride) {
    return cols.window == window && cols.stride == stride && cols.dilation == 1;
  };
  if (is(3, 1)) return ConvolveInside<kTilePixels, 3, 1>;
  if (is(3, 2)) return ConvolveInside<kTilePixels, 3, 2>;
  if (is(5, 1)) return ConvolveInside<kTilePixels, 5, 1>;
  return ConvolveInside<kTilePixels, 0, 0>;
}

void ConvolveDepthwise(const Depthwise& d, const float* x, float* y, Interval rows) {
  const auto convolve_inside = ChooseInside(d.cols);
  const auto is_whole = [&](int64_t col) { return d.cols.Taps(col).size() == d.cols.window; };
  Interval inside{0, d.cols.output};
  while (inside.size() > 0 && !is_whole(inside.begin)) ++inside.begin;
  while (inside.size() > 0 && !is_whole(inside.end - 1)) --inside.end;
  for (int64_t index = rows.begin; index < rows.end; ++index) {
    const int64_t row = index % d.rows.output;
    const Interval taps = d.rows.Taps(row);
    const int64_t first_row =
        index / d.rows.output * d.rows.input + d.rows.Start(row) + taps.begin * d.rows.dilation;
    const Line line{x + first_row * d.cols.input * d.channels,
                    d.filter + taps.begin * d.cols.window * d.channels, taps.size(),
                    y + index * d.cols.output * d.channels};
    for (int64_t col = 0; col < inside.begin; ++col) ConvolvePixel(d, line, col);
    convolve_inside(d, line, inside);
    for (int64_t col = inside.end; col < d.cols.output; ++col) ConvolvePixel(d, line, col);
  }
}

}  // namespace

void AddDepthwiseRoutines(Routines& routines) { routines.depthwise = ConvolveDepthwise; }

}  // namespace tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
