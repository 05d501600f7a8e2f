// Layer normalization. A row stays in the L1 cache through its three passes.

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

}  // namespace

void AddNormalizationRoutines(Routines& routines) { routines.elementwise.layer_norm = Normalize; }

}  // namespace tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
