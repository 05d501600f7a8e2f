// Vectors of floats to and from the two 16-bit floats. Rounding is to nearest, ties to even.

#include "common/half.h"

#if defined(OPDOCK_ROUNDING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPDOCK_ROUNDING_INL_H
#undef OPDOCK_ROUNDING_INL_H
#else
#define OPDOCK_ROUNDING_INL_H
#endif

#include "simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tuned::HWY_NAMESPACE {

inline constexpr hn::ScalableTag<uint32_t> kWords;
inline constexpr hn::Rebind<uint16_t, hn::ScalableTag<float>> kShorts;
using Words = hn::Vec<hn::ScalableTag<uint32_t>>;
using Shorts = hn::Vec<hn::Rebind<uint16_t, hn::ScalableTag<float>>>;

// A bfloat16 is the high half of a float. A NaN must not round up into an infinity.
HWY_INLINE Vec RoundToBFloat16(Vec x) {
  const Words bits = hn::BitCast(kWords, x);
  const Words is_odd = hn::ShiftRight<16>(bits) & hn::Set(kWords, 1);
  const Words rounded =
      hn::IfThenElse(hn::RebindMask(kWords, hn::IsNaN(x)), bits | hn::Set(kWords, 0x400000),
                     bits + hn::Set(kWords, 0x7fff) + is_odd);
  return hn::BitCast(kFloats, rounded & hn::Set(kWords, 0xffff0000));
}
HWY_INLINE Shorts ToBFloat16(Vec x) {
  return hn::TruncateTo(kShorts, hn::ShiftRight<16>(hn::BitCast(kWords, RoundToBFloat16(x))));
}
HWY_INLINE Vec FromBFloat16(Shorts x) {
  return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::PromoteTo(kWords, x)));
}

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_ARCH_ARM_A64
inline constexpr hn::Rebind<hwy::float16_t, hn::ScalableTag<float>> kHalves;
HWY_INLINE Shorts ToHalf(Vec x) { return hn::BitCast(kShorts, hn::DemoteTo(kHalves, x)); }
HWY_INLINE Vec FromHalf(Shorts x) { return hn::PromoteTo(kFloats, hn::BitCast(kHalves, x)); }
#else
// What Highway does without the instructions neither rounds nor knows infinities.
HWY_INLINE Shorts ToHalf(Vec x) {
  std::array<uint16_t, kLanes> halves;
  Unrolled<kLanes>([&](int i) { halves[i] = common::ToHalfBits(x.raw[i]); });
  return hn::LoadU(kShorts, halves.data());
}
HWY_INLINE Vec FromHalf(Shorts x) {
  std::array<uint16_t, kLanes> halves;
  hn::StoreU(x, kShorts, halves.data());
  Vec floats = Zero();
  Unrolled<kLanes>([&](int i) { floats.raw[i] = common::FromHalfBits(halves[i]); });
  return floats;
}
#endif

HWY_INLINE Vec RoundToHalf(Vec x) { return FromHalf(ToHalf(x)); }

}  // namespace tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
