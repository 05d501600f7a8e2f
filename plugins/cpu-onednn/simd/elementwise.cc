// Arithmetic, activations, sums and softmax on vectors.

#include <limits>
#include <numbers>

#include "simd/vector.h"

namespace tuned::OPDOCK_ISA {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// exp(x) = scale * (1 + excess). The parts give exp(x) - 1 without cancellation, too.
struct Exponential {
  Vec scale;
  Vec excess;
};

// The scale comes divided by 2^shift, and must then be a normal number. NaN gives NaN.
Exponential SplitExp(Vec x, Vec shift = Vec{}) {
  // Adding this rounds to an integer n, and leaves n + 127 in the lowest bits.
  constexpr float kRounder = 0x1.8p23F + 127;
  constexpr float kLn2High = 0x1.62e4p-1F;  // its products with n are exact
  constexpr float kLn2Low = 0x1.7f7d1cp-20F;
  const Vec rounded = x * std::numbers::log2e_v<float> + kRounder;
  const Vec n = rounded - kRounder;
  const Vec r = x - n * kLn2High - n * kLn2Low;
  const Vec r2 = r * r;
  // Taylor's series to the 7th power: with |r| < 0.35, the rest is below 1e-8.
  const Vec high = (1.F / 24 + r * (1.F / 120)) + r2 * (1.F / 720 + r * (1.F / 5040));
  const Vec tail = (1.F / 2 + r * (1.F / 6)) + r2 * high;
  return {std::bit_cast<Vec>((std::bit_cast<Ints>(rounded - shift) & 0xff) << 23), r + r2 * tail};
}

// For x <= 0. What would be a denormal is zero.
Vec ExpOfNegative(Vec x) {
  constexpr float kLowest = -87.3365F;  // the logarithm of the least normal number
  const auto [scale, excess] = SplitExp(x < kLowest ? Vec{} : x);
  return x < kLowest ? Vec{} : scale * (1 + excess);
}

// The scale is applied in two halves, since alone it may overflow or be a denormal.
Vec Exp(Vec x) {
  const Vec bounded = Least(Splat(89), Most(Splat(-104), x));
  const Vec shift = bounded < 0 ? Splat(-64) : Splat(64);
  const auto [scale, excess] = SplitExp(bounded, shift);
  return (scale + scale * excess) * (bounded < 0 ? Splat(0x1p-64F) : Splat(0x1p64F));
}

Vec Elu(Vec x) {
  const auto [scale, excess] = SplitExp(Most(Splat(-30), Least(Vec{}, x)));
  return x < 0 ? scale * excess + (scale - 1) : x;
}

template <size_t kCount>
Vec Polynomial(Vec x, const std::array<float, kCount>& from_highest) {
  Vec sum = Splat(from_highest[0]);
  Unrolled<kCount - 1>([&](int i) { sum = sum * x + from_highest[i + 1]; });
  return sum;
}

// For x >= 0. erfc(x) exp(x^2) / t, with t = 1 / (1 + x / 2), is smooth: a least-squares fit of
// degree 8 is within 2e-7 of it.
Vec ErfcOfPositive(Vec unbounded) {
  constexpr std::array kFit = {-0.0624810232F, 0.0499626754F, 0.0960798764F,
                               -0.1033395F,    -0.17192567F,  0.14576056F,
                               0.558940892F,   0.687160703F,  0.510791363F};
  const Vec x = Least(Splat(10.1F), unbounded);
  const Vec t = 1 / (1 + 0.5F * x);
  // The square of the high half is exact, and the rest of x^2 is below 0.1.
  const Vec high = std::bit_cast<Vec>(std::bit_cast<Ints>(x) & ~0xfff);
  const Vec rest = (high - x) * (high + x);
  return Exp(-high * high) * (Polynomial(rest, std::array{1.F / 24, 1.F / 6, 0.5F, 1.F, 1.F}) * t *
                              Polynomial(t - 0.5F, kFit));
}

Vec Erfc(Vec x) {
  const Vec tail = ErfcOfPositive(Abs(x));
  return x < 0 ? 2 - tail : tail;
}

// Near zero, 1 - erfc would cancel, so Taylor's series takes over.
Vec Erf(Vec x) {
  constexpr std::array kSeries = {1.F / 9360, -1.F / 1320, 1.F / 216, -1.F / 42,
                                  1.F / 10,   -1.F / 3,    1.F};
  const Vec far = 1 - ErfcOfPositive(Abs(x));
  const Vec near = 2 * std::numbers::inv_sqrtpi_v<float> * x * Polynomial(x * x, kSeries);
  return Abs(x) < 0.6F ? near : (x < 0 ? -far : far);
}

Vec Tanh(Vec x) {
  const Vec size = Abs(x);
  const auto [scale, excess] = SplitExp(size > 10 ? Splat(20) : size + size);
  const Vec grown = scale * excess + (scale - 1);
  const Ints sign = std::bit_cast<Ints>(x) & INT32_MIN;
  return std::bit_cast<Vec>(std::bit_cast<Ints>(grown / (grown + 2)) | sign);
}

Vec Sigmoid(Vec x) {
  const Vec small = ExpOfNegative(-Abs(x));
  return (x < 0 ? small : Splat(1)) / (1 + small);
}

Vec Add(Vec a, Vec b) { return a + b; }
Vec Subtract(Vec a, Vec b) { return a - b; }
Vec Multiply(Vec a, Vec b) { return a * b; }
Vec Divide(Vec a, Vec b) { return a / b; }
Vec SquaredDifference(Vec a, Vec b) { return (a - b) * (a - b); }
Vec Negate(Vec x) { return -x; }
Vec Rsqrt(Vec x) { return 1 / ExactSqrt(x); }
Vec Relu6(Vec x) { return Least(Splat(6), Relu(x)); }
Vec LeakyRelu(Vec x, Vec slope) { return x > 0 ? x : x * slope; }
Vec Greater(Vec a, Vec b) { return std::bit_cast<Vec>(a > b); }
Vec GreaterEqual(Vec a, Vec b) { return std::bit_cast<Vec>(a >= b); }
Vec Keep(Vec mask, Vec x) {
  return std::bit_cast<Vec>(std::bit_cast<Ints>(mask) & std::bit_cast<Ints>(x));
}
Vec Drop(Vec mask, Vec x) {
  return std::bit_cast<Vec>(~std::bit_cast<Ints>(mask) & std::bit_cast<Ints>(x));
}
Vec Combine(Vec a, Vec b) {
  return std::bit_cast<Vec>(std::bit_cast<Ints>(a) | std::bit_cast<Ints>(b));
}
Vec ReluGrad(Vec dy, Vec x) { return x > 0 ? dy : Vec{}; }
Vec Relu6Grad(Vec dy, Vec x) { return x < 6 ? ReluGrad(dy, x) : Vec{}; }
Vec TanhGrad(Vec y, Vec dy) { return dy * (1 - y * y); }
Vec SigmoidGrad(Vec y, Vec dy) { return dy * y * (1 - y); }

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

[[gnu::flatten]] void FinishRows(const float* x, Epilogue epilogue, float* y, int64_t rows,
                                 int64_t width) {
  for (int64_t row = 0; row < rows; ++row, x += width, y += width) {
    ForEachVector(width, [&](int64_t i, auto access) {
      access.Store(y + i, Finisher(epilogue, i, access)(access.Load(x + i)));
    });
  }
}

void AddScalar(const float* x, float scalar, float* y, int64_t count) {
  ForEachVector(count,
                [&](int64_t i, auto access) { access.Store(y + i, access.Load(x + i) + scalar); });
}

[[gnu::flatten]] float Sum(const float* x, int64_t count) {
  Vec sums[4] = {};
  ForEachBlock(count, [&](int64_t i, auto vectors, auto access) {
    Unrolled<vectors>([&](int v) { sums[v] += access.Load(x + i + v * kLanes); });
  });
  return SumOfLanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

[[gnu::flatten]] void AddRows(const float* x, int64_t rows, int64_t stride, float* sums,
                              int64_t width) {
  // Bands keep the walk down the columns within the cache, and the rounding error small.
  constexpr int64_t kBand = 32;

  for (int64_t first = 0; first < rows; first += kBand) {
    const int64_t last = std::min(first + kBand, rows);
    ForEachBlock(width, [&](int64_t i, auto vectors, auto access) {
      Vec band[vectors] = {};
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

// It may miss a NaN, which then shows in the sum of the exponentials.
Vec Largest(const float* x, int64_t count) {
  Vec largest = Splat(-kInfinity);
  ForEachVector(count, [&](int64_t i, auto access) {
    largest = Most(largest, access.Load(x + i, Splat(-kInfinity)));
  });
  return Fold(largest, Most);
}

// Stores exp(x - largest), and returns the sum.
float StoreExps(const float* x, Vec largest, float* y, int64_t count) {
  Vec sum{};
  ForEachVector(count, [&](int64_t i, auto access) {
    const Vec value = ExpOfNegative(access.Load(x + i, Splat(-kInfinity)) - largest);
    access.Store(y + i, value);
    sum += value;
  });
  return SumOfLanes(sum);
}

// Each pass covers many rows, so that short rows fill the vectors and do not wait for one another.
[[gnu::flatten]] void Softmax(const float* logits, float* y, int64_t rows, int64_t width) {
  for (int64_t at = 0; at < rows * width; at += width) {
    const Vec largest = Largest(logits + at, width);
    ForEachVector(width, [&](int64_t i, auto access) {
      access.Store(y + at + i, access.Load(logits + at + i) - largest);
    });
  }
  Map<ExpOfNegative>(y, y, y, rows * width);
  for (float* row = y; row != y + rows * width; row += width) {
    Vec sum{};
    ForEachVector(width, [&](int64_t i, auto access) { sum += access.Load(row + i); });
    const float share = 1 / SumOfLanes(sum);
    ForEachVector(width, [&](int64_t i, auto access) {
      access.Store(row + i, access.Load(row + i) * share);
    });
  }
}

[[gnu::flatten]] float CrossEntropy(const float* logits, const float* labels, float* gradient,
                                    int64_t width) {
  const Vec largest = Largest(logits, width);
  const float sum = StoreExps(logits, largest, gradient, width);
  const float log_sum = std::log(sum);
  Vec loss{};
  ForEachVector(width, [&](int64_t i, auto access) {
    const Vec label = access.Load(labels + i);
    loss += label * (log_sum - (access.Load(logits + i, largest) - largest));
    access.Store(gradient + i, access.Load(gradient + i) / sum - label);
  });
  return SumOfLanes(loss);
}

}  // namespace

ElementwiseRoutines MakeElementwiseRoutines() {
  return {
      .operations = {Map<Add>,          Map<Subtract>,    Map<Multiply>,
                     Map<Max>,          Map<Min>,         Map<SquaredDifference>,
                     Map<Negate>,       Map<Abs>,         Map<Relu>,
                     Map<Relu6>,        Map<LeakyRelu>,   Map<Greater>,
                     Map<GreaterEqual>, Map<Keep>,        Map<Drop>,
                     Map<Combine>,      Map<ReluGrad>,    Map<Relu6Grad>,
                     Map<TanhGrad>,     Map<SigmoidGrad>, Map<Divide>,
                     Map<ExactSqrt>,    Map<Rsqrt>,       Map<Exp>,
                     Map<Erf>,          Map<Erfc>,        Map<Elu>,
                     Map<Tanh>,         Map<Sigmoid>},
      .repeat = Repeat,
      .stretch = Stretch,
      .finish_rows = FinishRows,
      .add_scalar = AddScalar,
      .sum = Sum,
      .add_rows = AddRows,
      .softmax = Softmax,
      .cross_entropy = CrossEntropy,
  };
}

}  // namespace tuned::OPDOCK_ISA
