// Loads and stores that convert between a tensor's dtype and the type that a kernel computes in.
#pragma once

#include <cuda_fp16.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "kernels/kernels.h"

namespace gpu {

// Its alignment makes a copy one vector load or store.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  OD_KERNEL T& operator[](int lane) { return lanes[lane]; }
  OD_KERNEL T operator[](int lane) const { return lanes[lane]; }
  T lanes[N];
};

template <int N, class T>
OD_KERNEL Pack<T, N> Repeat(T value) {
  Pack<T, N> values;
  OD_UNROLL
  for (int lane = 0; lane < N; ++lane) values[lane] = value;
  return values;
}

template <class To, class From>
OD_KERNEL To BitCast(From value) {
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}

// Both 16-bit floats are stored as uint16_t, and told apart by `dtype`.
template <class Wide, class Stored>
OD_KERNEL Wide Widen(Stored value, [[maybe_unused]] int64_t dtype) {
  if constexpr (std::is_same_v<Stored, uint16_t>) {
    return dtype == OD_FLOAT16 ? __half2float(__half_raw{value})
                               : BitCast<float>(uint32_t{value} << 16U);
  } else {
    return static_cast<Wide>(value);
  }
}

template <class Stored, class Wide>
OD_KERNEL Stored Narrow(Wide value, [[maybe_unused]] int64_t dtype) {
  if constexpr (std::is_same_v<Stored, uint16_t>) {
    if (dtype == OD_FLOAT16) {
      const __half_raw half = std::is_same_v<Wide, float>
                                  ? __float2half(static_cast<float>(value))
                                  : __double2half(static_cast<double>(value));
      return half.x;
    }
    // To nearest, ties to even. A NaN must not round up into an infinity.
    const auto bits = BitCast<uint32_t>(static_cast<float>(value));
    const bool is_nan = (bits & 0x7fffffffU) > 0x7f800000U;
    return (is_nan ? bits | 0x400000U : bits + 0x7fffU + ((bits >> 16U) & 1U)) >> 16U;
  } else {
    return static_cast<Stored>(value);
  }
}

// To the nearest number of a 16-bit dtype.
template <class Wide>
OD_KERNEL Wide RoundTo(int64_t dtype, Wide value) {
  return Widen<Wide>(Narrow<uint16_t>(value, dtype), dtype);
}

// Calls `body` with a value of the type in which `dtype` is stored. Only dtypes that fit in Wide
// are compiled.
template <class Wide, class Body>
OD_KERNEL void WithStoredType(int64_t dtype, const Body& body) {
  if constexpr (std::is_integral_v<Wide>) {
    if (dtype == OD_INT64) return body(int64_t{});
    if (dtype == OD_INT32) return body(int32_t{});
  } else {
    if constexpr (std::is_same_v<Wide, double>) {
      if (dtype == OD_FLOAT64) return body(double{});
    }
    if (dtype == OD_FLOAT32) return body(float{});
    if (dtype != OD_BOOL) return body(uint16_t{});
  }
  body(uint8_t{});
}

template <class Wide, int N>
OD_KERNEL Pack<Wide, N> LoadPack(Array array, int64_t at) {
  Pack<Wide, N> result;
  WithStoredType<Wide>(array.dtype, [&](auto tag) {
    using Stored = decltype(tag);
    const auto stored =
        *reinterpret_cast<const Pack<Stored, N>*>(static_cast<const Stored*>(array.data) + at);
    OD_UNROLL
    for (int lane = 0; lane < N; ++lane) result[lane] = Widen<Wide>(stored[lane], array.dtype);
  });
  return result;
}

template <class Wide, int N>
OD_KERNEL void StorePack(Array array, int64_t at, const Pack<Wide, N>& values) {
  WithStoredType<Wide>(array.dtype, [&](auto tag) {
    using Stored = decltype(tag);
    Pack<Stored, N> stored;
    OD_UNROLL
    for (int lane = 0; lane < N; ++lane) stored[lane] = Narrow<Stored>(values[lane], array.dtype);
    *reinterpret_cast<Pack<Stored, N>*>(static_cast<Stored*>(array.data) + at) = stored;
  });
}

template <class Wide>
OD_KERNEL Wide Load(Array array, int64_t at) {
  return LoadPack<Wide, 1>(array, at)[0];
}

template <class Wide>
OD_KERNEL void Store(Array array, int64_t at, Wide value) {
  StorePack(array, at, Pack<Wide, 1>{{value}});
}

// NaN on either side wins.
template <class T>
OD_KERNEL T Larger(T a, T b) {
  return a < b || std::isnan(b) ? b : a;
}
template <class T>
OD_KERNEL T Smaller(T a, T b) {
  return b < a || std::isnan(b) ? b : a;
}

template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();

// One of the three builds of a kernel that computes in floats: see Lanes.
template <template <class, int> class Body>
Kernel KernelFor(Lanes lanes, size_t shared_bytes = 0) {
  switch (lanes) {
    case Lanes::kOneDouble: return KernelOf<Body<double, 1>>(shared_bytes);
    case Lanes::kOneFloat: return KernelOf<Body<float, 1>>(shared_bytes);
    default: return KernelOf<Body<float, kLanes>>(shared_bytes);
  }
}

}  // namespace gpu
