// Arithmetic, activations, sums and softmax on vectors.

#include <cmath>
#include <limits>
#include <numbers>

#include "simd/targets.h"
#define HWY_TARGET_INCLUDE "simd/elementwise.cc"
#include <hwy/foreach_target.h>

#include "simd/rounding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tuned::HWY_NAMESPACE {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// exp(x) = scale * (1 + excess). The parts give exp(x) - 1 without cancellation, too.
struct Exponential {
  Vec scale;
  Vec excess;
};

// exp(x) = scale * exp(r), with |r| < 0.35.
struct Reduced {
  Vec scale;
  Vec r;
};

// Of x + rest, where `rest` is small and would be lost in that sum. The scale comes divided by
// 2^kShift, and must then be a normal number, or 2^128, which is infinite. NaN gives NaN.
template <int kShift = 0, class... Rest>
HWY_INLINE Reduced Reduce(Vec x, Rest... rest) {
  // Adding this rounds to an integer n, and leaves the scale's exponent in the lowest bits.
  constexpr float kRounder = 0x1.8p23F + 127 - kShift;
  constexpr float kLn2High = 0x1.62e4p-1F;  // its products with n are exact
  constexpr float kLn2Low = 0x1.7f7d1cp-20F;
  const Vec rounded =
      hn::MulAdd((x + ... + rest), Splat(std::numbers::log2e_v<float>), Splat(kRounder));
  const Vec n = rounded - Splat(kRounder);
  return {hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, rounded))),
          ((x - n * Splat(kLn2High)) + ... + rest) - n * Splat(kLn2Low)};
}

template <int kShift = 0, class... Rest>
HWY_INLINE Exponential SplitExp(Vec x, Rest... rest) {
  const auto [scale, reduced] = Reduce<kShift>(x, rest...);
  const Vec r = reduced;
  const Vec r2 = r * r;
  // Taylor's series to the 7th power, two terms at a time: the rest is below 1e-8.
  const auto terms = [&](float a, float b) { return hn::MulAdd(r, Splat(1 / b), Splat(1 / a)); };
  const Vec series = terms(2, 6) + r2 * (terms(24, 120) + r2 * terms(720, 5040));
  return {scale, r + r2 * series};
}

// For x <= 0. What would be a denormal is zero.
HWY_INLINE Vec ExpOfNegative(Vec x) {
  constexpr float kLowest = -87.3365F;  // the logarithm of the least normal number
  const Mask underflows = x < Splat(kLowest);
  const auto [scale, excess] = SplitExp(hn::IfThenZeroElse(underflows, x));
  return hn::IfThenZeroElse(underflows, scale * (Splat(1) + excess));
}

// The scale is applied in two halves, since alone it may overflow or be a denormal.
HWY_INLINE Vec Exp(Vec x) {
  const Vec bounded = MinOrSecond(Splat(89), MaxOrSecond(Splat(-104), x));
  const Mask is_small = bounded < Zero();
  const auto [wrapped, excess] = SplitExp(bounded);
  // The exponent's bits wrap around, so they can be mended afterwards.
  const auto shift = hn::BitCast(kInts, hn::IfThenElse(is_small, Splat(0x1p64F), Splat(0x1p-64F))) -
                     hn::BitCast(kInts, Splat(1));
  const Vec scale = hn::BitCast(kFloats, hn::BitCast(kInts, wrapped) + shift);
  return (scale + scale * excess) * hn::IfThenElse(is_small, Splat(0x1p-64F), Splat(0x1p64F));
}

// Where exp(x) is a normal number.
HWY_INLINE Vec ExpMinusOne(Vec x) {
  const auto [scale, excess] = SplitExp(x);
  return hn::MulAdd(scale, excess, scale - Splat(1));
}

HWY_INLINE Vec Elu(Vec x) {
  const Vec bounded = MaxOrSecond(Splat(-30), MinOrSecond(Zero(), x));
  return hn::IfThenElse(x < Zero(), ExpMinusOne(bounded), x);
}

template <size_t kCount>
HWY_INLINE Vec Polynomial(Vec x, const std::array<float, kCount>& from_highest) {
  Vec sum = Splat(from_highest[0]);
  Unrolled<kCount - 1>([&](int i) { sum = hn::MulAdd(sum, x, Splat(from_highest[i + 1])); });
  return sum;
}

// With x = 2^n (1 + f), and 1 + f within a factor of sqrt(2) from 1, log(1 + f) is 2 atanh(s) for
// s = f / (2 + f). Its series starts with 2 s = f - s f, so the rounding of s hardly matters.
HWY_INLINE Vec Log(Vec x) {
  constexpr std::array kSeries = {2.F / 9, 2.F / 7, 2.F / 5, 2.F / 3};
  const auto bits = hn::BitCast(kInts, x);
  const auto least = hn::BitCast(kInts, Splat(std::numbers::sqrt2_v<float> / 2));
  const auto exponent = hn::ShiftRight<23>(bits - least);
  const Vec f = hn::BitCast(kFloats, bits - hn::ShiftLeft<23>(exponent)) - Splat(1);
  const Vec s = f / (Splat(2) + f);
  const Vec of_fraction = hn::NegMulAdd(s, f - s * s * Polynomial(s * s, kSeries), f);
  const Vec ordinary =
      hn::MulAdd(hn::ConvertTo(kFloats, exponent), Splat(std::numbers::ln2_v<float>), of_fraction);
  const Vec of_others = hn::IfThenElse(x < Zero(), Splat(std::numeric_limits<float>::quiet_NaN()),
                                       hn::IfThenElse(x == Zero(), Splat(-kInfinity), x));
  return hn::IfThenElse(hn::And(x > Zero(), x < Splat(kInfinity)), ordinary, of_others);
}

// For x >= 0. erfc(x) exp(x^2) / t, with t = 1 / (1 + x / 2), is smooth: a least-squares fit of
// degree 8 is within 2e-7 of it.
HWY_INLINE Vec ErfcOfPositive(Vec unbounded) {
  constexpr std::array kFit = {-0.0624810232F, 0.0499626754F, 0.0960798764F,
                               -0.1033395F,    -0.17192567F,  0.14576056F,
                               0.558940892F,   0.687160703F,  0.510791363F};
  const Vec x = MinOrSecond(Splat(10.1F), unbounded);
  const Vec t = Splat(1) / hn::MulAdd(x, Splat(0.5F), Splat(1));
  // The square of the high half is exact, and the rest of x^2 is below 0.1.
  const Vec high = x & hn::BitCast(kFloats, hn::Set(kInts, ~0xfff));
  const auto [scale, excess] = SplitExp<-64>(hn::Neg(high) * high, (high - x) * (high + x));
  const Vec factor = t * Polynomial(t - Splat(0.5F), kFit);
  return hn::MulAdd(scale, excess, scale) * (factor * Splat(0x1p-64F));
}

HWY_INLINE Vec Erfc(Vec x) {
  const Vec positive = ErfcOfPositive(hn::Abs(x));
  return hn::IfThenElse(x < Zero(), Splat(2) - positive, positive);
}

// Near zero, 1 - erfc would cancel, so Taylor's series takes over.
HWY_INLINE Vec Erf(Vec x) {
  constexpr std::array kSeries = {1.F / 9360, -1.F / 1320, 1.F / 216, -1.F / 42,
                                  1.F / 10,   -1.F / 3,    1.F};
  const Vec far = Splat(1) - ErfcOfPositive(hn::Abs(x));
  const Vec near = Splat(2 * std::numbers::inv_sqrtpi_v<float>) * x * Polynomial(x * x, kSeries);
  return hn::IfThenElse(hn::Abs(x) < Splat(0.6F), near, hn::CopySignToAbs(far, x));
}

HWY_INLINE Vec Tanh(Vec x) {
  const Vec size = MinOrSecond(Splat(10), hn::Abs(x));
  const Vec grown = ExpMinusOne(size + size);
  return hn::CopySignToAbs(grown / (grown + Splat(2)), x);
}

// 1 + exp(-x). It is infinite where its reciprocal would be a denormal. A minimax fit of degree 5
// is within 1e-7 of the exponential, which is enough where nothing cancels.
HWY_INLINE Vec OnePlusExpOfMinus(Vec x) {
  constexpr std::array kFit = {0.00829030667F, 0.0418979749F, 0.166676372F, 0.499991506F,
                               0.999999702F};
  const auto [scale, r] = Reduce(MinOrSecond(Splat(88.7F), MaxOrSecond(Splat(-20), hn::Neg(x))));
  return hn::MulAdd(scale, hn::MulAdd(r, Polynomial(r, kFit), Splat(1)), Splat(1));
}

HWY_INLINE Vec Sigmoid(Vec x) { return Splat(1) / OnePlusExpOfMinus(x); }
HWY_INLINE Vec Swish(Vec x) { return x / OnePlusExpOfMinus(x); }
HWY_INLINE Vec Gelu(Vec x) {
  return Splat(0.5F) * x * Erfc(x * Splat(-std::numbers::sqrt2_v<float> / 2));
}

Vec Add(Vec a, Vec b) { return a + b; }
Vec Subtract(Vec a, Vec b) { return a - b; }
Vec Multiply(Vec a, Vec b) { return a * b; }
Vec Divide(Vec a, Vec b) { return a / b; }
Vec SquaredDifference(Vec a, Vec b) { return (a - b) * (a - b); }
Vec Negate(Vec x) { return hn::Neg(x); }
Vec Abs(Vec x) { return hn::Abs(x); }
Vec Copy(Vec x) { return x; }
Vec Sign(Vec x) { return hn::IfThenElse(hn::Abs(x) > Zero(), hn::CopySignToAbs(Splat(1), x), x); }
Vec Floor(Vec x) { return hn::Floor(x); }
Vec Ceil(Vec x) { return hn::Ceil(x); }
Vec Round(Vec x) { return hn::Round(x); }
Vec Sqrt(Vec x) { return hn::Sqrt(x); }
Vec Rsqrt(Vec x) { return Splat(1) / hn::Sqrt(x); }
Vec Relu(Vec x) { return MaxOrSecond(Zero(), x); }
Vec Relu6(Vec x) { return MinOrSecond(Splat(6), Relu(x)); }
Vec LeakyRelu(Vec x, Vec slope) { return hn::IfThenElse(x > Zero(), x, x * slope); }
Vec Greater(Vec a, Vec b) { return hn::VecFromMask(kFloats, a > b); }
Vec GreaterEqual(Vec a, Vec b) { return hn::VecFromMask(kFloats, a >= b); }
Vec Equal(Vec a, Vec b) { return hn::VecFromMask(kFloats, a == b); }
Vec NotEqual(Vec a, Vec b) { return hn::Not(Equal(a, b)); }
Vec Keep(Vec mask, Vec x) { return mask & x; }
Vec Drop(Vec mask, Vec x) { return hn::AndNot(mask, x); }
Vec Combine(Vec a, Vec b) { return a | b; }
Vec ReluGrad(Vec dy, Vec x) { return hn::IfThenElseZero(x > Zero(), dy); }
Vec Relu6Grad(Vec dy, Vec x) { return hn::IfThenElseZero(x < Splat(6), ReluGrad(dy, x)); }
Vec TanhGrad(Vec y, Vec dy) { return dy * hn::NegMulAdd(y, y, Splat(1)); }
Vec SigmoidGrad(Vec y, Vec dy) { return dy * y * (Splat(1) - y); }

// Several vectors at a time, so that the long chains of the costly functions overlap.
template <auto kFunction>
[[gnu::flatten]] void Map(const float* a, const float* b, float* y, int64_t count) {
  const auto apply = [&](int64_t i, auto access) {
    if constexpr (std::is_invocable_v<decltype(kFunction), Vec>) {
      return kFunction(access.Load(a + i));
    } else {
      return kFunction(access.Load(a + i), access.Load(b + i));
    }
  };
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) {
    const Vec first = apply(i, Whole());
    const Vec second = apply(i + kLanes, Whole());
    Whole::Store(y + i, first);
    Whole::Store(y + i + kLanes, second);
  }
  ForEachVector(count - i, [&](int64_t rest, auto access) {
    access.Store(y + i + rest, apply(i + rest, access));
  });
}

[[gnu::flatten]] void Stretch(const float* x, int64_t width, float* y, int64_t rows) {
  for (const float* end = x + rows; x != end; ++x, y += width) {
    const Vec value = Splat(*x);
    ForEachVector(width, [&](int64_t i, auto access) { access.Store(y + i, value); });
  }
}

[[gnu::flatten]] void Repeat(const float* x, int64_t period, float* y, int64_t count) {
  if (period == 1) return Stretch(x, count, y, 1);
  ForEachVector(period, [&](int64_t i, auto access) {
    const Vec value = access.Load(x + i);
    for (int64_t at = i; at < count; at += period) access.Store(y + at, value);
  });
}

void AddScalar(const float* x, float scalar, float* y, int64_t count) {
  ForEachVector(count, [&](int64_t i, auto access) {
    access.Store(y + i, access.Load(x + i) + Splat(scalar));
  });
}

[[gnu::flatten]] float Sum(const float* x, int64_t count) {
  Vec sums[4];
  SetToZero(sums);
  ForEachBlock(count, [&](int64_t i, auto vectors, auto access) {
    Unrolled<vectors>([&](int v) { sums[v] += access.Load(x + i + v * kLanes); });
  });
  return SumOfLanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

[[gnu::flatten]] void AddRowsInBands(const float* x, int64_t rows, int64_t stride, float* sums,
                                     int64_t width) {
  // Bands keep the walk down the columns within the cache, and the rounding error small.
  constexpr int64_t kBand = 32;

  for (int64_t first = 0; first < rows; first += kBand) {
    const int64_t last = std::min(first + kBand, rows);
    ForEachBlock(width, [&](int64_t i, auto vectors, auto access) {
      Vec band[vectors];
      SetToZero(band);
      for (int64_t row = first; row < last; ++row) {
        Unrolled<vectors>(
            [&](int v) { band[v] += access.Load(x + row * stride + i + v * kLanes); });
      }
      Unrolled<vectors>([&](int v) {
        float* sum = sums + i + v * kLanes;
        access.Store(sum, access.Load(sum) + band[v]);
      });
    });
  }
}

// Many narrow rows are added several at a time, which fills the vectors.
void AddRows(const float* x, int64_t rows, int64_t stride, float* sums, int64_t width) {
  constexpr int kFold = 16;
  if (width != stride || width >= kMaxLanes || rows < 4 * kFold)
    return AddRowsInBands(x, rows, stride, sums, width);
  float folded[kFold * kMaxLanes];
  std::fill_n(folded, kFold * width, 0.F);
  AddRowsInBands(x, rows / kFold, kFold * width, folded, kFold * width);
  AddRowsInBands(folded, kFold, width, sums, width);
  AddRowsInBands(x + rows / kFold * kFold * width, rows % kFold, width, sums, width);
}

// It may miss a NaN, which then shows in the sum of the exponentials.
Vec Largest(const float* x, int64_t count) {
  Vec largest = Splat(-kInfinity);
  ForEachVector(count, [&](int64_t i, auto access) {
    largest = MaxOrSecond(largest, access.Load(x + i, Splat(-kInfinity)));
  });
  return hn::MaxOfLanes(kFloats, largest);
}

// Stores exp(x - largest), and returns the sum.
float StoreExps(const float* x, Vec largest, float* y, int64_t count) {
  Vec sum = Zero();
  ForEachVector(count, [&](int64_t i, auto access) {
    const Vec value = ExpOfNegative(access.Load(x + i, Splat(-kInfinity)) - largest);
    access.Store(y + i, value);
    sum += value;
  });
  return SumOfLanes(sum);
}

// Each pass covers many rows, so that short rows fill the vectors and do not wait for one another.
template <int kWidth>
void NarrowSoftmax(const float* logits, float* y, int64_t rows) {
  for (int64_t at = 0; at < rows * kWidth; at += kWidth) {
    float largest = logits[at];
    Unrolled<kWidth>([&](int i) { largest = std::max(largest, logits[at + i]); });
    Unrolled<kWidth>([&](int i) { y[at + i] = logits[at + i] - largest; });
  }
  Map<ExpOfNegative>(y, y, y, rows * kWidth);
  for (float* row = y; row != y + rows * kWidth; row += kWidth) {
    float sum = 0;
    Unrolled<kWidth>([&](int i) { sum += row[i]; });
    const float share = 1 / sum;
    Unrolled<kWidth>([&](int i) { row[i] *= share; });
  }
}

[[gnu::flatten]] void Softmax(const float* logits, float* y, int64_t rows, int64_t width) {
  constexpr std::array kNarrow = {NarrowSoftmax<1>, NarrowSoftmax<2>, NarrowSoftmax<3>,
                                  NarrowSoftmax<4>};
  if (width >= 1 && width <= std::ssize(kNarrow)) return kNarrow[width - 1](logits, y, rows);
  for (int64_t at = 0; at < rows * width; at += width) {
    const Vec largest = Largest(logits + at, width);
    ForEachVector(width, [&](int64_t i, auto access) {
      access.Store(y + at + i, access.Load(logits + at + i) - largest);
    });
  }
  Map<ExpOfNegative>(y, y, y, rows * width);
  for (float* row = y; row != y + rows * width; row += width) {
    Vec sum = Zero();
    ForEachVector(width, [&](int64_t i, auto access) { sum += access.Load(row + i); });
    const Vec share = Splat(1 / SumOfLanes(sum));
    ForEachVector(width, [&](int64_t i, auto access) {
      access.Store(row + i, access.Load(row + i) * share);
    });
  }
}

[[gnu::flatten]] float CrossEntropy(const float* logits, const float* labels, float* gradient,
                                    int64_t width) {
  const Vec largest = Largest(logits, width);
  const float sum = StoreExps(logits, largest, gradient, width);
  const Vec log_sum = Splat(std::log(sum));
  Vec loss = Zero();
  ForEachVector(width, [&](int64_t i, auto access) {
    const Vec label = access.Load(labels + i);
    loss += label * (log_sum - (access.Load(logits + i, largest) - largest));
    access.Store(gradient + i, access.Load(gradient + i) / Splat(sum) - label);
  });
  return SumOfLanes(loss);
}

Binary LoopOf(Operation operation) {
  using enum Operation;
  switch (operation) {  // clang-format off
    case kAdd: return Map<Add>;
    case kSubtract: return Map<Subtract>;
    case kMultiply: return Map<Multiply>;
    case kMaximum: return Map<Maximum>;
    case kMinimum: return Map<Minimum>;
    case kSquaredDifference: return Map<SquaredDifference>;
    case kNegate: return Map<Negate>;
    case kAbs: return Map<Abs>;
    case kCopy: return Map<Copy>;
    case kSign: return Map<Sign>;
    case kFloor: return Map<Floor>;
    case kCeil: return Map<Ceil>;
    case kRound: return Map<Round>;
    case kRoundToHalf: return Map<RoundToHalf>;
    case kRoundToBFloat16: return Map<RoundToBFloat16>;
    case kRelu: return Map<Relu>;
    case kRelu6: return Map<Relu6>;
    case kLeakyRelu: return Map<LeakyRelu>;
    case kGreater: return Map<Greater>;
    case kGreaterEqual: return Map<GreaterEqual>;
    case kEqual: return Map<Equal>;
    case kNotEqual: return Map<NotEqual>;
    case kKeep: return Map<Keep>;
    case kDrop: return Map<Drop>;
    case kCombine: return Map<Combine>;
    case kReluGrad: return Map<ReluGrad>;
    case kRelu6Grad: return Map<Relu6Grad>;
    case kTanhGrad: return Map<TanhGrad>;
    case kSigmoidGrad: return Map<SigmoidGrad>;
    case kDivide: return Map<Divide>;
    case kSqrt: return Map<Sqrt>;
    case kRsqrt: return Map<Rsqrt>;
    case kExp: return Map<Exp>;
    case kLog: return Map<Log>;
    case kErf: return Map<Erf>;
    case kErfc: return Map<Erfc>;
    case kElu: return Map<Elu>;
    case kTanh: return Map<Tanh>;
    case kSigmoid: return Map<Sigmoid>;
    case kSwish: return Map<Swish>;
    case kGelu: return Map<Gelu>;
    case kCount: break;
  }  // clang-format on
  return nullptr;
}

}  // namespace

void AddElementwiseRoutines(Routines& routines) {
  routines.elementwise = {
      .repeat = Repeat,
      .stretch = Stretch,
      .add_scalar = AddScalar,
      .sum = Sum,
      .add_rows = AddRows,
      .softmax = Softmax,
      .cross_entropy = CrossEntropy,
  };
  for (uint8_t i = 0; Binary & loop : routines.elementwise.operations)
    loop = LoopOf(Operation{i++});
}

}  // namespace tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
