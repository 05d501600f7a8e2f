// Layer normalization, in which a row stays in the L1 cache through its three passes, and the
// passes of batch normalization in training.

#include "simd/targets.h"
#define HWY_TARGET_INCLUDE "simd/normalization.cc"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tuned::HWY_NAMESPACE {
namespace {

// The mean of `term(x)` over each of some rows. They go together, so that their sums overlap.
template <int kRows, class Term>
[[gnu::always_inline]] inline void Average(Rows<const float> x, int64_t width, const Term& term,
                                           Vec (&means)[kRows]) {
  Vec sums[kRows];
  SetToZero(sums);
  // A long row goes in parts, for the accuracy of its sum.
  constexpr int64_t kPart = 64 * kLanes;
  for (int64_t first = 0; first < width; first += kPart) {
    Vec parts[kRows];
    SetToZero(parts);
    ForEachVector(std::min(kPart, width - first), [&](int64_t i, auto access) {
      Unrolled<kRows>([&](int r) { parts[r] += term(r, x[r] + first + i, access); });
    });
    Unrolled<kRows>([&](int r) { sums[r] += parts[r]; });
  }
  const Vec count = Splat(static_cast<float>(width));
  Unrolled<kRows>([&](int r) { means[r] = hn::SumOfLanes(kFloats, sums[r]) / count; });
}

template <int kRows>
[[gnu::flatten]] void NormalizeRows(const LayerNorm norm, Rows<const float> x, Rows<float> y) {
  Vec means[kRows];
  Vec factors[kRows];
  Average(
      x, norm.width, [](int /*row*/, const float* at, auto access) { return access.Load(at); },
      means);
  const auto square = [&](int r, const float* at, auto access) {
    const Vec centered = access.Load(at, means[r]) - means[r];
    return centered * centered;
  };
  Average(x, norm.width, square, factors);
  Unrolled<kRows>(
      [&](int r) { factors[r] = Splat(1) / hn::Sqrt(factors[r] + Splat(norm.epsilon)); });
  ForEachVector(norm.width, [&](int64_t i, auto access) {
    const Vec scale = norm.scale != nullptr ? access.Load(norm.scale + i) : Splat(1);
    const Vec shift = norm.shift != nullptr ? access.Load(norm.shift + i) : Splat(-0.F);
    Unrolled<kRows>([&](int r) {
      const Vec value = access.Load(x[r] + i);
      if (norm.is_multiplied_out) {
        const Vec factor = factors[r] * scale;
        access.Store(y[r] + i, hn::MulAdd(value, factor, hn::NegMulAdd(means[r], factor, shift)));
      } else {
        access.Store(y[r] + i, hn::MulAdd((value - means[r]) * factors[r], scale, shift));
      }
    });
  });
}

void Normalize(const LayerNorm& norm, const float* x, float* y, int64_t rows) {
  constexpr int kRows = 4;
  const Rows<const float> from{x, norm.width};
  const Rows<float> to{y, norm.width};
  int64_t row = 0;
  for (; row + kRows <= rows; row += kRows)
    NormalizeRows<kRows>(norm, {from[row], norm.width}, {to[row], norm.width});
  for (; row < rows; ++row) NormalizeRows<1>(norm, {from[row]}, {to[row]});
}

template <bool kHasGradient>
[[gnu::flatten]] void SumMoments(const BatchRows batch, float* sums) {
  // Bands keep the walk down the columns within the cache, and the rounding error small.
  constexpr int64_t kBand = 32;
  const int64_t width = batch.channels;
  std::fill_n(sums, 2 * width, 0.F);
  for (int64_t first = 0; first < batch.rows; first += kBand) {
    const int64_t last = std::min(first + kBand, batch.rows);
    ForEachBlock(width, [&](int64_t i, auto vectors, auto access) {
      Vec plain[vectors];
      Vec products[vectors];
      SetToZero(plain);
      SetToZero(products);
      for (int64_t row = first; row < last; ++row) {
        Unrolled<vectors>([&](int v) {
          const int64_t column = i + v * kLanes;
          const Vec centered =
              access.Load(batch.x + row * width + column) - access.Load(batch.center + column);
          const Vec weight = kHasGradient ? access.Load(batch.dy + row * width + column) : centered;
          plain[v] += weight;
          products[v] = hn::MulAdd(weight, centered, products[v]);
        });
      }
      Unrolled<vectors>([&](int v) {
        float* sum = sums + i + v * kLanes;
        access.Store(sum, access.Load(sum) + plain[v]);
        access.Store(sum + width, access.Load(sum + width) + products[v]);
      });
    });
  }
}

void Moments(const BatchRows& batch, float* sums) {
  (batch.dy != nullptr ? SumMoments<true> : SumMoments<false>)(batch, sums);
}

[[gnu::flatten]] void InputGradient(const BatchRows& rows, const BatchNormSlopes& slopes,
                                    float* dx) {
  const auto [x, center, dy, count, channels] = rows;
  const auto [gain, shift, slope] = slopes;
  for (int64_t at = 0; at < count * channels; at += channels) {
    ForEachVector(channels, [=](int64_t i, auto access) {
      const Vec centered = access.Load(x + at + i) - access.Load(center + i);
      const Vec shifted = access.Load(dy + at + i) - access.Load(shift + i);
      access.Store(dx + at + i, access.Load(gain + i) *
                                    hn::NegMulAdd(centered, access.Load(slope + i), shifted));
    });
  }
}

}  // namespace

void AddNormalizationRoutines(Routines& routines) {
  routines.elementwise.layer_norm = Normalize;
  routines.batch_norm = {Moments, InputGradient};
}

}  // namespace tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
