// The values of the 8-bit floats and the 4-bit integers, which have no C++ type. An element of
// any of them is one byte.
#pragma once

#include <opdock/plugin.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

namespace od {

constexpr bool IsFloat8(od_dtype dtype) {
  return dtype >= OD_FLOAT8_E5M2 && dtype <= OD_FLOAT8_E5M2FNUZ;
}
constexpr bool IsNarrow(od_dtype dtype) {
  return IsFloat8(dtype) || dtype == OD_INT4 || dtype == OD_UINT4;
}

namespace detail {

inline constexpr unsigned kSignBit = 0x80;

// The codes of magnitudes rise with their values. The one after `largest` stands for what is too
// large: an infinity in E5M2, and NaN in the others. The FNUZ formats thus spend their negative
// zero on it.
struct Float8Format {
  unsigned fraction_bits;
  int bias;
  unsigned largest;

  bool has_infinity() const { return largest < 0x7e; }
  bool has_negative_zero() const { return largest < 0x7f; }
};

constexpr Float8Format FormatOf(od_dtype dtype) {
  constexpr std::array<Float8Format, 5> kFormats = {
      {{2, 15, 0x7b}, {3, 7, 0x7e}, {3, 8, 0x7f}, {3, 11, 0x7f}, {2, 16, 0x7f}}};
  return kFormats[dtype - OD_FLOAT8_E5M2];
}

inline float WidenFloat8(Float8Format format, unsigned bits) {
  if (bits == kSignBit && !format.has_negative_zero()) return NAN;
  const unsigned code = bits & ~kSignBit;
  const float sign = bits == code ? 1.0F : -1.0F;
  if (code == format.largest + 1 && format.has_infinity()) return sign * INFINITY;
  if (code > format.largest) return NAN;
  const unsigned exponent = std::max(code >> format.fraction_bits, 1U);
  const unsigned significand = code - ((exponent - 1) << format.fraction_bits);
  const int scale = static_cast<int>(exponent - format.fraction_bits) - format.bias;
  return sign * std::ldexp(static_cast<float>(significand), scale);
}

inline unsigned NarrowToFloat8(Float8Format format, double value) {
  const unsigned sign = std::signbit(value) ? kSignBit : 0;
  const unsigned too_large = sign | (format.largest + 1);
  if (std::isnan(value) && format.has_infinity()) return too_large + 2;
  if (!std::isfinite(value)) return too_large;
  const int exponent = std::max(std::ilogb(value), 1 - format.bias);
  const double significand = std::nearbyint(
      std::ldexp(std::abs(value), static_cast<int>(format.fraction_bits) - exponent));
  // A significand that was rounded up to the next power of two carries into the exponent.
  const unsigned code =
      (static_cast<unsigned>(exponent + format.bias - 1) << format.fraction_bits) +
      static_cast<unsigned>(significand);
  if (code > format.largest) return too_large;
  return code == 0 && !format.has_negative_zero() ? 0 : sign | code;
}

}  // namespace detail

// The upper half of a 4-bit integer's byte means nothing: TensorFlow leaves zeros or the sign
// there.
inline float Widen(od_dtype dtype, uint8_t element) {
  if (IsFloat8(dtype)) return detail::WidenFloat8(detail::FormatOf(dtype), element);
  const int low = element % 16;
  return static_cast<float>(dtype == OD_INT4 && low >= 8 ? low - 16 : low);
}

// Floats round to nearest, ties to even. Integers drop their fraction and wrap, and NaN gives 0.
inline uint8_t Narrow(od_dtype dtype, double value) {
  if (IsFloat8(dtype))
    return static_cast<uint8_t>(detail::NarrowToFloat8(detail::FormatOf(dtype), value));
  if (!std::isfinite(value)) return 0;
  return static_cast<uint8_t>((static_cast<int>(std::fmod(value, 16)) + 16) % 16);
}

}  // namespace od
