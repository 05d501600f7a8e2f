// Conversions between float and half without branches, so that loops over them are vectorized.
// Where the compiler may not assume F16C, od::Half calls a library function for each element.
//
// No float in here is a denormal, so they also hold where those are flushed to zero.
#pragma once

#include <bit>
#include <cstdint>

namespace common {

// The difference of the exponents' biases, in the place of a float's exponent.
inline constexpr int32_t kHalfRebias = (127 - 15) << 23;
inline constexpr int kHalfDroppedBits = 23 - 10;
inline constexpr int32_t kHalfInfinity = 0x7c00;

inline float FromHalfBits(uint16_t half) {
  constexpr int32_t kLeastNormal = 0x400;
  const int32_t size = half & 0x7fff;
  const int32_t normal = (size << kHalfDroppedBits) + kHalfRebias;
  const int32_t large = size >= kHalfInfinity ? normal + kHalfRebias : normal;
  const auto small = std::bit_cast<int32_t>(static_cast<float>(size) * 0x1p-24F);
  return std::bit_cast<float>((size < kLeastNormal ? small : large) | (half & 0x8000U) << 16U);
}

// To nearest, ties to even.
inline uint16_t ToHalfBits(float value) {
  constexpr int32_t kFloatInfinity = 0x7f800000;
  constexpr int32_t kQuietNaN = 0x7e00;
  const auto bits = std::bit_cast<uint32_t>(value);
  const auto size = static_cast<int32_t>(bits & 0x7fffffffU);
  // The last bit of a float near 0.5 is worth as much as that of a denormal half.
  const int32_t small =
      std::bit_cast<int32_t>(std::bit_cast<float>(size) + 0.5F) - std::bit_cast<int32_t>(0.5F);
  const int32_t is_odd = (size >> kHalfDroppedBits) & 1;
  const int32_t normal = (size - kHalfRebias + 0xfff + is_odd) >> kHalfDroppedBits;
  const int32_t finite = size < std::bit_cast<int32_t>(0x1p-14F) ? small : normal;
  const int32_t beyond = size > kFloatInfinity ? kQuietNaN : kHalfInfinity;
  const int32_t half = size < std::bit_cast<int32_t>(0x1p16F) ? finite : beyond;
  return static_cast<uint16_t>(half | (bits >> 16U & 0x8000U));
}

}  // namespace common
