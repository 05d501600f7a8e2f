// The gradients of a depthwise convolution, one tap and one row of pixels at a time. Vectors run
// along the channels, and the padding is skipped.

#include "simd/targets.h"
#define HWY_TARGET_INCLUDE "simd/depthwise_gradients.cc"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tuned::HWY_NAMESPACE {
namespace {

[[gnu::flatten]] void SpreadTap(const TapRow& row, const float* dy, const float* weights,
                                float* dx) {
  const auto [pixels, channels, step] = row;
  ForEachBlock(channels, [=](int64_t i, auto vectors, auto access) {
    Vec factors[vectors];
    Unrolled<vectors>([&](int v) { factors[v] = access.Load(weights + i + v * kLanes); });
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      Unrolled<vectors>([&](int v) {
        const Vec gradient = access.Load(dy + pixel * channels + i + v * kLanes);
        float* cell = dx + pixel * step + i + v * kLanes;
        access.Store(cell, hn::MulAdd(gradient, factors[v], access.Load(cell)));
      });
    }
  });
}

[[gnu::flatten]] void CorrelateTap(const TapRow& row, const float* dy, const float* x,
                                   float* sums) {
  const auto [pixels, channels, step] = row;
  ForEachBlock(channels, [=](int64_t i, auto vectors, auto access) {
    // Four sums are always under way, so that none waits for the one before.
    constexpr int kPixels = 4 / vectors;
    Vec parts[4];
    SetToZero(parts);
    const auto add = [&](int64_t pixel, int first_part) {
      Unrolled<vectors>([&](int v) {
        const int64_t channel = i + v * kLanes;
        parts[first_part + v] =
            hn::MulAdd(access.Load(dy + pixel * channels + channel),
                       access.Load(x + pixel * step + channel), parts[first_part + v]);
      });
    };
    int64_t pixel = 0;
    for (; pixel + kPixels <= pixels; pixel += kPixels)
      Unrolled<kPixels>([&](int p) { add(pixel + p, p * vectors); });
    for (; pixel < pixels; ++pixel) add(pixel, 0);
    Unrolled<vectors>([&](int v) {
      Vec sum = access.Load(sums + i + v * kLanes);
      Unrolled<kPixels>([&](int p) { sum += parts[p * vectors + v]; });
      access.Store(sums + i + v * kLanes, sum);
    });
  });
}

}  // namespace

void AddDepthwiseGradientRoutines(Routines& routines) {
  routines.spread_tap = SpreadTap;
  routines.correlate_tap = CorrelateTap;
}

}  // namespace tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
