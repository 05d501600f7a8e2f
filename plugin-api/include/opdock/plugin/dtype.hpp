// The C++ type of each dtype. The host's API shares these.
#pragma once

#include <opdock/plugin.h>

#include <array>
#include <bit>
#include <complex>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace od {

// The two 16-bit floats only store: they widen to float for any arithmetic.
class Half {
 public:
  Half() = default;
  template <class T>
    requires std::is_arithmetic_v<T>
  explicit Half(T value) : value_(static_cast<Storage>(value)) {}
  operator float() const { return static_cast<float>(value_); }

 private:
#ifdef __aarch64__
  using Storage = __fp16;  // GCC 12 has no _Float16 in C++ for Arm
#else
  using Storage = _Float16;
#endif
  Storage value_;
};

class BFloat16 {
 public:
  BFloat16() = default;
  template <class T>
    requires std::is_arithmetic_v<T>
  explicit BFloat16(T value) : bits_(Round(std::bit_cast<uint32_t>(static_cast<float>(value)))) {}
  operator float() const { return std::bit_cast<float>(uint32_t{bits_} << 16U); }

 private:
  // To nearest, ties to even. A NaN must not round up into an infinity.
  static uint16_t Round(uint32_t bits) {
    const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
    return static_cast<uint16_t>(
        (is_nan ? bits | 0x400000U : bits + 0x7fffU + ((bits >> 16U) & 1U)) >> 16U);
  }

  uint16_t bits_;
};

// An element of a string tensor: an od_string that acts as a std::string_view.
class String {
 public:
  String() = default;
  String(std::string_view text) : raw_{text.data(), text.size()} {}
  operator std::string_view() const { return view(); }
  std::string_view view() const { return {raw_.data, raw_.size}; }
  friend bool operator==(const String& a, const String& b) { return a.view() == b.view(); }

 private:
  od_string raw_;
};

// The type in which to compute on a T.
template <class T>
using Wide = std::conditional_t<std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>, float, T>;

// clang-format off
template <class T> inline constexpr od_dtype kDType = OD_NO_DTYPE;
template <> inline constexpr od_dtype kDType<float> = OD_FLOAT32;
template <> inline constexpr od_dtype kDType<double> = OD_FLOAT64;
template <> inline constexpr od_dtype kDType<Half> = OD_FLOAT16;
template <> inline constexpr od_dtype kDType<BFloat16> = OD_BFLOAT16;
template <> inline constexpr od_dtype kDType<int8_t> = OD_INT8;
template <> inline constexpr od_dtype kDType<int16_t> = OD_INT16;
template <> inline constexpr od_dtype kDType<int32_t> = OD_INT32;
template <> inline constexpr od_dtype kDType<int64_t> = OD_INT64;
template <> inline constexpr od_dtype kDType<uint8_t> = OD_UINT8;
template <> inline constexpr od_dtype kDType<uint16_t> = OD_UINT16;
template <> inline constexpr od_dtype kDType<uint32_t> = OD_UINT32;
template <> inline constexpr od_dtype kDType<uint64_t> = OD_UINT64;
template <> inline constexpr od_dtype kDType<bool> = OD_BOOL;
template <> inline constexpr od_dtype kDType<String> = OD_STRING;
template <> inline constexpr od_dtype kDType<std::complex<float>> = OD_COMPLEX64;
template <> inline constexpr od_dtype kDType<std::complex<double>> = OD_COMPLEX128;
// clang-format on

// A list of element types. Lists join with `+`.
template <class... Ts>
struct Types {
  template <class... Us>
  constexpr Types<Ts..., Us...> operator+(Types<Us...> /*more*/) const {
    return {};
  }
};
inline constexpr Types<float, double, Half, BFloat16> kFloats;
inline constexpr Types<int8_t, int16_t, int32_t, int64_t> kSigned;
inline constexpr Types<uint8_t, uint16_t, uint32_t, uint64_t> kUnsigned;
inline constexpr Types<std::complex<float>, std::complex<double>> kComplex;

struct DTypeFacts {
  std::string_view name;  // TensorFlow's
  size_t size;            // of one element, in bytes
};

// clang-format off
inline constexpr std::array<DTypeFacts, OD_UINT4 + 1> kDTypeFacts = {{
    {"unknown", 0}, {"float", 4}, {"double", 8}, {"int32", 4}, {"uint8", 1}, {"int16", 2},
    {"int8", 1}, {"string", sizeof(od_string)}, {"complex64", 8}, {"int64", 8}, {"bool", 1},
    {"qint8", 1}, {"quint8", 1}, {"qint32", 4}, {"bfloat16", 2}, {"qint16", 2}, {"quint16", 2},
    {"uint16", 2}, {"complex128", 16}, {"half", 2}, {"resource", sizeof(void*)},
    {"variant", sizeof(void*)}, {"uint32", 4}, {"uint64", 8}, {"float8_e5m2", 1},
    {"float8_e4m3fn", 1}, {"float8_e4m3fnuz", 1}, {"float8_e4m3b11fnuz", 1},
    {"float8_e5m2fnuz", 1}, {"int4", 1}, {"uint4", 1},
}};
// clang-format on

constexpr bool IsDType(od_dtype dtype) { return dtype > OD_NO_DTYPE && dtype <= OD_UINT4; }
constexpr size_t SizeOf(od_dtype dtype) { return kDTypeFacts[IsDType(dtype) ? dtype : 0].size; }
constexpr std::string_view NameOf(od_dtype dtype) {
  return kDTypeFacts[IsDType(dtype) ? dtype : 0].name;
}

}  // namespace od
