// The widest vector of floats that this translation unit is compiled for. It is the compiler's own
// vector type, so operators and `?:` work on it; only what they cannot express needs intrinsics.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <utility>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "simd/families.h"

namespace tuned::OPDOCK_ISA {

#if defined(__AVX512DQ__)
inline constexpr int kLanes = 16;
inline constexpr int kRegisters = 32;
#elif defined(__AVX2__)
inline constexpr int kLanes = 8;
inline constexpr int kRegisters = 16;
#elif defined(__aarch64__)
inline constexpr int kLanes = 4;
inline constexpr int kRegisters = 32;
#else
inline constexpr int kLanes = 4;
inline constexpr int kRegisters = 16;
#endif

using Vec [[gnu::vector_size(kLanes * sizeof(float))]] = float;
using Ints [[gnu::vector_size(kLanes * sizeof(float))]] = int32_t;

inline Vec Splat(float value) { return value - Vec{}; }
inline Vec Abs(Vec x) { return std::bit_cast<Vec>(std::bit_cast<Ints>(x) & INT32_MAX); }
inline Ints IsNaN(Vec x) { return x != x; }  // NOLINT(misc-redundant-expression)

// These two give `b` if either is NaN, which makes them one instruction.
#if defined(__AVX512DQ__)
inline Vec Most(Vec a, Vec b) { return _mm512_maskz_max_ps(0xffff, a, b); }
inline Vec Least(Vec a, Vec b) { return _mm512_maskz_min_ps(0xffff, a, b); }
#elif defined(__AVX2__)
inline Vec Most(Vec a, Vec b) { return _mm256_max_ps(a, b); }
inline Vec Least(Vec a, Vec b) { return _mm256_min_ps(a, b); }
#else
inline Vec Most(Vec a, Vec b) { return a > b ? a : b; }
inline Vec Least(Vec a, Vec b) { return a < b ? a : b; }
#endif
// NaN if either is.
inline Vec Max(Vec a, Vec b) { return IsNaN(b) ? b : Most(b, a); }
inline Vec Min(Vec a, Vec b) { return IsNaN(b) ? b : Least(b, a); }
inline Vec Relu(Vec x) { return Most(Vec{}, x); }

// Calls `body` with the constants 0 to kCount - 1, so that arrays of vectors stay in registers.
template <int kCount, class Body>
[[gnu::always_inline]] inline void Unrolled(const Body& body) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) __attribute__((always_inline)) {
    (body(std::integral_constant<int, kIndex>()), ...);
  }(std::make_integer_sequence<int, kCount>());
}

// Accesses whole vectors, at any alignment.
struct Whole {
  static Vec Load(const float* source, Vec /*otherwise*/ = Vec{}) {
    Vec value;
    std::memcpy(&value, source, sizeof value);
    return value;
  }
  static void Store(float* target, Vec value) {
    using Unaligned [[gnu::vector_size(sizeof(Vec)), gnu::aligned(alignof(float))]] = float;
    *reinterpret_cast<Unaligned*>(target) = value;  // unlike memcpy, this aliases only floats
  }
};

// Accesses lanes [begin, end) and touches no other memory. The bounds may lie outside the vector.
class Part {
 public:
  Part(int64_t begin, int64_t end)
      : mask_(MaskOf(static_cast<int>(std::clamp<int64_t>(begin, 0, kLanes)),
                     static_cast<int>(std::clamp<int64_t>(end, 0, kLanes)))) {}
  explicit Part(int64_t count) : Part(0, count) { count_ = static_cast<int>(count); }

#if defined(__AVX512DQ__)
  Vec Load(const float* source, Vec otherwise = Vec{}) const {
    return _mm512_mask_loadu_ps(otherwise, mask_, source);
  }
  void Store(float* target, Vec value) const { _mm512_mask_storeu_ps(target, mask_, value); }

 private:
  static __mmask16 MaskOf(int begin, int end) { return ((1U << end) - 1) & (~0U << begin); }
  __mmask16 mask_;
#elif defined(__AVX2__)
  Vec Load(const float* source) const { return _mm256_maskload_ps(source, mask_); }
  Vec Load(const float* source, Vec otherwise) const {
    return _mm256_blendv_ps(otherwise, Load(source), _mm256_castsi256_ps(mask_));
  }
  // A masked store takes AMD's cores some 20 cycles, so a prefix goes out in pieces.
  void Store(float* target, Vec value) const {
    if (count_ <= 0) return _mm256_maskstore_ps(target, mask_, value);
    if (count_ >= kLanes) return Whole::Store(target, value);
    __m128 rest = _mm256_castps256_ps128(value);
    if ((count_ & 4) != 0) {
      _mm_storeu_ps(std::exchange(target, target + 4), rest);
      rest = _mm256_extractf128_ps(value, 1);
    }
    if ((count_ & 2) != 0) {
      _mm_storeu_si64(std::exchange(target, target + 2), _mm_castps_si128(rest));
      rest = _mm_movehl_ps(rest, rest);
    }
    if ((count_ & 1) != 0) _mm_store_ss(target, rest);
  }

 private:
  static __m256i MaskOf(int begin, int end) {
    const Ints lane{0, 1, 2, 3, 4, 5, 6, 7};
    return std::bit_cast<__m256i>((lane >= begin) & (lane < end));
  }
  __m256i mask_;
#else
  Vec Load(const float* source, Vec otherwise = Vec{}) const {
    Unrolled<kLanes>(
        [&](int i) { otherwise[i] = (mask_ >> i & 1U) != 0 ? source[i] : otherwise[i]; });
    return otherwise;
  }
  void Store(float* target, Vec value) const {
    Unrolled<kLanes>([&](int i) {
      if ((mask_ >> i & 1U) != 0) target[i] = value[i];
    });
  }

 private:
  static unsigned MaskOf(int begin, int end) { return ((1U << end) - 1) & (~0U << begin); }
  unsigned mask_;
#endif
  [[maybe_unused]] int count_ = 0;  // if the lanes were given as a prefix
};

// An epilogue, for one vector of columns.
class Finisher {
 public:
  template <class Access>
  Finisher(const Epilogue& epilogue, int64_t column, Access access)
      : bias_(Load(epilogue.bias, column, access, -0.F)),
        offset_(Load(epilogue.offset, column, access, -0.F)),
        scale_(Load(epilogue.scale, column, access, 1)),
        shift_(Load(epilogue.shift, column, access, -0.F)),
        low_(Splat(epilogue.low)),
        high_(Splat(epilogue.high)) {}

  // NaN stays NaN.
  Vec operator()(Vec sum) const {
    return Least(high_, Most(low_, (sum + bias_ + offset_) * scale_ + shift_));
  }

 private:
  // `neutral` changes no number, not even the sign of a zero.
  template <class Access>
  static Vec Load(const float* row, int64_t column, Access access, float neutral) {
    return row != nullptr ? access.Load(row + column) : Splat(neutral);
  }

  Vec bias_, offset_, scale_, shift_, low_, high_;
};

// Covers [0, count) with calls of `body(index, access)`, where `access` is a Whole or a Part.
template <class Body>
[[gnu::always_inline]] inline void ForEachVector(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, Whole());
  if (i < count) body(i, Part(count - i));
}

// The same with `body(index, vectors, access)`, which covers a constant number of vectors: four
// while that many are left.
template <class Body>
[[gnu::always_inline]] inline void ForEachBlock(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    body(i, std::integral_constant<int, 4>(), Whole());
  }
  if (i + 2 * kLanes <= count) {
    body(i, std::integral_constant<int, 2>(), Whole());
    i += 2 * kLanes;
  }
  for (; i < count; i += kLanes) body(i, std::integral_constant<int, 1>(), Part(count - i));
}

// Lane i of the result is lane `lanes[i]` of `low` and `high` joined.
inline Vec Pick(Vec low, Vec high, Ints lanes) {
#ifdef __clang__
  Vec picked;
  for (int i = 0; i < kLanes; ++i) picked[i] = (lanes[i] < kLanes ? low : high)[lanes[i] % kLanes];
  return picked;
#else
  return __builtin_shuffle(low, high, lanes);
#endif
}

// Interleaves the lower (0) or the upper (1) halves.
template <int kHalf>
Vec Zip(Vec a, Vec b) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
    return __builtin_shufflevector(a, b, (kHalf * kLanes / 2 + kLane / 2 + kLane % 2 * kLanes)...);
  }(std::make_integer_sequence<int, kLanes>());
}

// Combines all lanes into each lane.
template <int kDistance = kLanes / 2, class Combine>
Vec Fold(Vec x, const Combine& combine) {
  const Vec partners = [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
    return __builtin_shufflevector(x, x, (kLane ^ kDistance)...);
  }(std::make_integer_sequence<int, kLanes>());
  if constexpr (kDistance == 1) {
    return combine(x, partners);
  } else {
    return Fold<kDistance / 2>(combine(x, partners), combine);
  }
}
inline float SumOfLanes(Vec x) {
  return Fold(x, [](Vec a, Vec b) { return a + b; })[0];
}

#ifdef __AVX512DQ__
// The divider takes 19 cycles for 16 roots, and 11 more to divide by them. One Newton step from the
// CPU's estimate is three times as fast, and within one or two units in the last place.
inline constexpr __mmask16 kAllLanes = 0xffff;
inline __mmask16 IsZeroOrInfinite(Vec x) { return _mm512_fpclass_ps_mask(x, 0x0e); }

inline Vec ExactSqrt(Vec x) { return _mm512_maskz_sqrt_ps(kAllLanes, x); }
inline Vec Sqrt(Vec x) {
  const Vec inverse = _mm512_maskz_rsqrt14_ps(kAllLanes, x);
  const Vec root = x * inverse;
  return _mm512_mask_mov_ps(root + (x - root * root) * (0.5F * inverse), IsZeroOrInfinite(x), x);
}
inline Vec OverSqrt(Vec x, Vec y) {
  const Vec inverse = _mm512_maskz_rsqrt14_ps(kAllLanes, y);
  const Vec refined = inverse + (1 - y * inverse * inverse) * (0.5F * inverse);
  return x * _mm512_mask_mov_ps(refined, IsZeroOrInfinite(y), inverse);
}
#else
inline Vec Sqrt(Vec x) {
#if defined(__AVX2__)
  return _mm256_sqrt_ps(x);
#elif defined(__x86_64__)
  return _mm_sqrt_ps(x);
#else
  for (int i = 0; i < kLanes; ++i) x[i] = std::sqrt(x[i]);
  return x;
#endif
}
inline Vec ExactSqrt(Vec x) { return Sqrt(x); }
inline Vec OverSqrt(Vec x, Vec y) { return x / Sqrt(y); }
#endif

}  // namespace tuned::OPDOCK_ISA
