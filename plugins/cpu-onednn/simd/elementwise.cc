// Activations, biases, sums and softmax on vectors.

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

// For x in [-87, 88], or NaN.
Exponential SplitExp(Vec x) {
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
  return {std::bit_cast<Vec>((std::bit_cast<Ints>(rounded) & 0xff) << 23), r + r2 * tail};
}

// For x <= 0. What would be a denormal is zero.
Vec Exp(Vec x) {
  constexpr float kLowest = -87;
  const auto [scale, excess] = SplitExp(x < kLowest ? Vec{} : x);
  return x < kLowest ? Vec{} : scale + scale * excess;
}

Vec Tanh(Vec x) {
  const Vec size = Abs(x);
  const auto [scale, excess] = SplitExp(size > 10 ? Splat(20) : size + size);
  const Vec grown = scale * excess + (scale - 1);
  const Ints sign = std::bit_cast<Ints>(x) & INT32_MIN;
  return std::bit_cast<Vec>(std::bit_cast<Ints>(grown / (grown + 2)) | sign);
}

Vec Sigmoid(Vec x) {
  const Vec small = Exp(-Abs(x));
  return (x < 0 ? small : Splat(1)) / (1 + small);
}

Vec Relu6(Vec x) { return x > 6 ? Splat(6) : Relu(x); }
Vec ReluGrad(Vec dy, Vec x) { return x > 0 ? dy : Vec{}; }
Vec Relu6Grad(Vec dy, Vec x) { return x < 6 ? ReluGrad(dy, x) : Vec{}; }
Vec TanhGrad(Vec y, Vec dy) { return dy * (1 - y * y); }
Vec SigmoidGrad(Vec y, Vec dy) { return dy * y * (1 - y); }

template <Vec (*kFunction)(Vec)>
[[gnu::flatten]] void Map(const float* x, float* y, int64_t count) {
  ForEachVector(
      count, [&](int64_t i, auto access) { access.Store(y + i, kFunction(access.Load(x + i))); });
}

template <Vec (*kFunction)(Vec, Vec)>
[[gnu::flatten]] void Map(const float* a, const float* b, float* y, int64_t count) {
  ForEachVector(count, [&](int64_t i, auto access) {
    access.Store(y + i, kFunction(access.Load(a + i), access.Load(b + i)));
  });
}

[[gnu::flatten]] void FinishRows(const float* x, Epilogue epilogue, float* y, int64_t rows,
                                 int64_t width) {
  for (int64_t row = 0; row < rows; ++row, x += width, y += width) {
    ForEachVector(width, [&](int64_t i, auto access) {
      Vec value = access.Load(x + i);
      if (epilogue.bias != nullptr) value += access.Load(epilogue.bias + i);
      access.Store(y + i, epilogue.relu ? Relu(value) : value);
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

Vec Largest(const float* x, int64_t count) {
  Vec largest = Splat(-kInfinity);
  ForEachVector(count, [&](int64_t i, auto access) {
    largest = Max(largest, access.Load(x + i, Splat(-kInfinity)));
  });
  return Fold(largest, Max);
}

// Stores exp(x - largest), and returns the sum.
float StoreExps(const float* x, Vec largest, float* y, int64_t count) {
  Vec sum{};
  ForEachVector(count, [&](int64_t i, auto access) {
    const Vec value = Exp(access.Load(x + i, Splat(-kInfinity)) - largest);
    access.Store(y + i, value);
    sum += value;
  });
  return SumOfLanes(sum);
}

[[gnu::flatten]] void Softmax(const float* logits, float* y, int64_t width) {
  const float sum = StoreExps(logits, Largest(logits, width), y, width);
  ForEachVector(width,
                [&](int64_t i, auto access) { access.Store(y + i, access.Load(y + i) / sum); });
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
      .relu = Map<Relu>,
      .relu6 = Map<Relu6>,
      .tanh = Map<Tanh>,
      .sigmoid = Map<Sigmoid>,
      .relu_grad = Map<ReluGrad>,
      .relu6_grad = Map<Relu6Grad>,
      .tanh_grad = Map<TanhGrad>,
      .sigmoid_grad = Map<SigmoidGrad>,
      .finish_rows = FinishRows,
      .add_scalar = AddScalar,
      .sum = Sum,
      .add_rows = AddRows,
      .softmax = Softmax,
      .cross_entropy = CrossEntropy,
  };
}

}  // namespace tuned::OPDOCK_ISA
