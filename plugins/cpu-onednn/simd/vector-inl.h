// What the loops share on top of Highway: its widest vector of floats, and ways to cover a row of
// any length with such vectors. Like every -inl.h file, this is included once for each target.

#include <algorithm>
#include <cstdint>
#include <utility>

#include "simd/routines.h"

#if defined(OPDOCK_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPDOCK_VECTOR_INL_H
#undef OPDOCK_VECTOR_INL_H
#else
#define OPDOCK_VECTOR_INL_H
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tuned::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr hn::ScalableTag<int32_t> kInts;
using Vec = hn::Vec<hn::ScalableTag<float>>;
using Mask = hn::Mask<hn::ScalableTag<float>>;

inline constexpr int kLanes = hn::MaxLanes(kFloats);
inline constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 32 : 16;
static_assert(kLanes >= 4 && kLanes <= kMaxLanes);

HWY_INLINE Vec Splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vec Zero() { return hn::Zero(kFloats); }
HWY_INLINE float SumOfLanes(Vec x) { return hn::GetLane(hn::SumOfLanes(kFloats, x)); }

// These two give `b` if either is NaN. Highway's Max and Min do so on x86 only.
HWY_INLINE Vec MaxOrSecond(Vec a, Vec b) {
  return HWY_ARCH_X86 ? hn::Max(a, b) : hn::IfThenElse(a > b, a, b);
}
HWY_INLINE Vec MinOrSecond(Vec a, Vec b) {
  return HWY_ARCH_X86 ? hn::Min(a, b) : hn::IfThenElse(a < b, a, b);
}
// NaN if either is.
HWY_INLINE Vec Maximum(Vec a, Vec b) { return hn::IfThenElse(hn::IsNaN(b), b, MaxOrSecond(b, a)); }
HWY_INLINE Vec Minimum(Vec a, Vec b) { return hn::IfThenElse(hn::IsNaN(b), b, MinOrSecond(b, a)); }

// Calls `body` with the constants 0 to kCount - 1, so that arrays of vectors stay in registers.
template <int kCount, class Body>
[[gnu::always_inline]] inline void Unrolled(const Body& body) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) __attribute__((always_inline)) {
    (body(std::integral_constant<int, kIndex>()), ...);
  }(std::make_integer_sequence<int, kCount>());
}

// `= {}` would not do: on Arm, a Vec's constructor leaves its lanes undefined.
template <int kCount>
HWY_INLINE void SetToZero(Vec (&vectors)[kCount]) {
  Unrolled<kCount>([&](int i) { vectors[i] = Zero(); });
}

// Accesses whole vectors, at any alignment.
struct Whole {
  static Vec Load(const float* source) { return hn::LoadU(kFloats, source); }
  static Vec Load(const float* source, Vec /*otherwise*/) { return Load(source); }
  static void Store(float* target, Vec value) { hn::StoreU(value, kFloats, target); }
};

// Accesses some lanes and touches no other memory, which Highway's masked loads and stores do not
// promise on every target. The bounds may lie outside the vector.
class Part {
 public:
  explicit Part(int64_t count) : end_(Clamp(count)), mask_(hn::FirstN(kFloats, end_)) {}
  // Only for loads.
  Part(int64_t begin, int64_t end)
      : begin_(Clamp(begin)),
        end_(Clamp(end)),
        mask_(hn::AndNot(hn::FirstN(kFloats, begin_), hn::FirstN(kFloats, end_))) {}

  // The other lanes are zero, or those of `otherwise`.
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  HWY_INLINE Vec Load(const float* source) const { return hn::MaskedLoad(mask_, kFloats, source); }
  HWY_INLINE Vec Load(const float* source, Vec otherwise) const {
    return hn::IfThenElse(mask_, Load(source), otherwise);
  }
#else
  HWY_INLINE Vec Load(const float* source, Vec otherwise = Zero()) const {
    if (end_ - begin_ == kLanes) return Whole::Load(source);
    // Highway's InsertLane would go through memory on SSSE3.
    Unrolled<kLanes>([&](int i) {
      if (i >= begin_ && i < end_) otherwise.raw[i] = source[i];
    });
    return otherwise;
  }
#endif
  void Store(float* target, Vec value) const {
    if constexpr (HWY_TARGET == HWY_AVX3) return hn::BlendedStore(value, mask_, kFloats, target);
    if (end_ == kLanes) return Whole::Store(target, value);
    StoreInPieces(target, value);  // AVX2's masked store takes AMD's cores some 20 cycles
  }

 private:
  static int Clamp(int64_t lane) { return static_cast<int>(std::clamp<int64_t>(lane, 0, kLanes)); }

  // Each bit of the count stands for one piece: half of the vector, a quarter and so on.
  template <int kPiece = kLanes / 2, class V>
  void StoreInPieces(float* target, V value) const {
    const hn::Half<hn::DFromV<V>> half;
    auto rest = hn::LowerHalf(half, value);
    if ((end_ & kPiece) != 0) {
      hn::StoreU(rest, half, std::exchange(target, target + kPiece));
      rest = hn::UpperHalf(half, value);
    }
    if constexpr (kPiece > 1) StoreInPieces<kPiece / 2>(target, rest);
  }

  [[maybe_unused]] int begin_ = 0;
  int end_;
  Mask mask_;
};

// Applies an epilogue to a tile of sums. `for_each_column(visit)` calls `visit(sums, column,
// access)` for each vector of columns, with its kRows sums. `addend_row(r)` is where row r of the
// addend starts. NaN stays NaN.
template <int kRows, class ForEachColumn, class AddendRow>
[[gnu::always_inline]] inline void ApplyEpilogue(const Epilogue& epilogue,
                                                 const ForEachColumn& for_each_column,
                                                 const AddendRow& addend_row) {
  const auto add_addend = [&] {
    for_each_column([&](auto& sums, int64_t column, auto access) {
      Unrolled<kRows>(
          [&](int r) { sums[r] += access.Load(epilogue.addend + addend_row(r) + column); });
    });
  };
  const auto add_row = [&](const float* row) {
    for_each_column([&](auto& sums, int64_t column, auto access) {
      const Vec term = access.Load(row + column);
      Unrolled<kRows>([&](int r) { sums[r] += term; });
    });
  };
  if (epilogue.addend != nullptr && epilogue.adds_early) add_addend();
  if (epilogue.bias != nullptr) add_row(epilogue.bias);
  if (epilogue.offset != nullptr) add_row(epilogue.offset);
  if (epilogue.scale != nullptr) {
    for_each_column([&](auto& sums, int64_t column, auto access) {
      const Vec scale = access.Load(epilogue.scale + column);
      // Adding -0 changes no number, not even the sign of a zero.
      const Vec shift =
          epilogue.shift != nullptr ? access.Load(epilogue.shift + column) : Splat(-0.F);
      Unrolled<kRows>([&](int r) { sums[r] = hn::MulAdd(sums[r], scale, shift); });
    });
  }
  if (epilogue.addend != nullptr && !epilogue.adds_early) add_addend();
  if (epilogue.clamps()) {
    const Vec low = Splat(epilogue.low);
    const Vec high = Splat(epilogue.high);
    for_each_column([&](auto& sums, int64_t /*column*/, auto /*access*/) {
      Unrolled<kRows>([&](int r) { sums[r] = MinOrSecond(high, MaxOrSecond(low, sums[r])); });
    });
  }
}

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

}  // namespace tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
