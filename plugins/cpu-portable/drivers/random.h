// Where the random ops take their words from, and how words become numbers, both as in TensorFlow.
#pragma once

#include <cmath>
#include <numbers>

#include "common/random_stream.h"
#include "drivers/rows.h"

namespace portable {

using common::Philox;
using common::PhiloxPosition;

template <class T>
inline constexpr int64_t kPerBlock = sizeof(T) == 8 ? 2 : 4;

template <class T>
inline constexpr int kSignificandBits = 23;
template <>
inline constexpr int kSignificandBits<od::Half> = 10;
template <>
inline constexpr int kSignificandBits<od::BFloat16> = 7;

// In [0, 1), from as many bits as T's significand has.
template <class T>
T Uniform(Philox& words) {
  if constexpr (std::is_same_v<T, double>) {
    const uint64_t high = words.Next() & 0xfffffU;
    return static_cast<double>(high << 32U | words.Next()) * 0x1p-52;
  } else {
    constexpr uint32_t kSteps = 1U << kSignificandBits<T>;
    return static_cast<T>(static_cast<float>(words.Next() % kSteps) / kSteps);
  }
}

template <class T>
T Bits(Philox& words) {
  const uint64_t low = words.Next();
  return static_cast<T>(sizeof(T) == 8 ? low | uint64_t{words.Next()} << 32U : low);
}

// The Box-Muller transform.
template <class T>
std::array<T, 2> NormalPair(Philox& words) {
  const T radius = std::sqrt(-2 * std::log(std::max(Uniform<T>(words), static_cast<T>(1e-7))));
  const auto angle = static_cast<T>(2 * std::numbers::pi * Uniform<T>(words));
  return {radius * std::sin(angle), radius * std::cos(angle)};
}

// In [0, limit), without bias.
template <class Unsigned>
Unsigned Below(Philox& words, Unsigned limit) {
  if (std::has_single_bit(limit)) return Bits<Unsigned>(words) % limit;
  const Unsigned surplus = std::numeric_limits<Unsigned>::max() % limit + 1;
  auto bits = Bits<Unsigned>(words);
  while (bits < surplus) bits = Bits<Unsigned>(words);
  return bits % limit;
}

// A kernel has one of these sources of words as its base. Reserve gives the start of a stretch for
// so many elements, and ReserveBlocks for so many blocks.

// The node's own stream, from its attributes `seed` and `seed2`.
using Stream = common::RandomStream;

// The stream that two numbers stand for.
PhiloxPosition StreamOfSeed(od::Call& call, od::Tensor seed);
template <int kInput>
struct Seeded {
  static PhiloxPosition Reserve(od::Call& call, int64_t /*elements*/) {
    return StreamOfSeed(call, call.input(kInput));
  }
  static PhiloxPosition ReserveBlocks(od::Call& call, int64_t /*blocks*/) {
    return Reserve(call, 0);
  }
};

using common::kPhiloxAlgorithm;
using Keyed = common::KeyedStream;

// A generator object. Input 0 is the variable that holds its state, and input 1 its algorithm.
struct Generator {
  static PhiloxPosition Reserve(od::Call& call, int64_t elements);
  static std::array<int64_t, 3> StateOf(PhiloxPosition position);
};

// The shape that a node asks for. It is input 0, unless a generator comes first.
template <class Source>
od::DimVector RequestedShape(od::Call& call) {
  const od::Tensor shape = call.input(std::is_same_v<Source, Generator> ? 2 : 0);
  shape.RequireRank(1, "shape");
  return ShapeArgument(shape, "shape");
}

// A distribution's parameter as doubles, repeated to fill `dims`, to which it must broadcast.
const double* BroadcastParameter(od::Call& call, od::Tensor parameter, od::Dims dims);
// The shape to which the inputs from `first` on broadcast. `shape` must end with it.
od::DimVector ParametersShape(od::Call& call, int first, od::Dims shape);

}  // namespace portable
