#include "drivers/wide.h"

#include "common/half.h"

namespace portable {
namespace {

constexpr auto kCastable = kNumbers + kBool;

// C++ leaves a float outside the integer's range undefined. Like TensorFlow on x86, this goes
// through int32 or int64, whose lowest value stands for all that do not fit, and then wraps.
template <class To, class From>
To ToInteger(From value) {
  if (std::is_same_v<To, uint64_t> && value >= From{0x1p63} && value < From{0x1p64}) {
    return static_cast<To>(value);
  }
  using Via = std::conditional_t<(std::numeric_limits<To>::digits <= 31), int32_t, int64_t>;
  constexpr auto kLowest = static_cast<From>(std::numeric_limits<Via>::min());
  return static_cast<To>(static_cast<Via>(std::abs(value) < -kLowest ? value : kLowest));
}

template <class To, class From>
To CastOne(From value) {
  if constexpr (std::is_same_v<To, bool>) {
    return value != From{};
  } else if constexpr (kIsComplex<From> && kIsComplex<To>) {
    return To(value);
  } else if constexpr (kIsComplex<From>) {
    return CastOne<To>(value.real());
  } else if constexpr (kIsComplex<To>) {
    return To(static_cast<typename To::value_type>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return ToInteger<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

using CastLoop = void (*)(const void* source, void* target, int64_t begin, int64_t end);

template <class From, class To>
void CastRange(const void* source, void* target, int64_t begin, int64_t end) {
#pragma omp simd
  for (int64_t i = begin; i < end; ++i) {
    if constexpr (std::is_same_v<From, od::Half> && std::is_same_v<To, float>) {
      static_cast<float*>(target)[i] =
          common::FromHalfBits(static_cast<const uint16_t*>(source)[i]);
    } else if constexpr (std::is_same_v<From, float> && std::is_same_v<To, od::Half>) {
      static_cast<uint16_t*>(target)[i] = common::ToHalfBits(static_cast<const float*>(source)[i]);
    } else {
      static_cast<To*>(target)[i] =
          CastOne<To, od::Wide<From>>(static_cast<const From*>(source)[i]);
    }
  }
}

using CastRow = std::array<CastLoop, od::kDTypeFacts.size()>;

template <class From, class... Ts>
constexpr CastRow LoopsFrom() {
  CastRow row{};
  ((row[od::kDType<Ts>] = &CastRange<From, Ts>), ...);
  return row;
}

template <class... Ts>
constexpr auto AllLoops(od::Types<Ts...> /*types*/) {
  std::array<CastRow, od::kDTypeFacts.size()> table{};
  ((table[od::kDType<Ts>] = LoopsFrom<Ts, Ts...>()), ...);
  return table;
}

constexpr auto kLoops = AllLoops(kCastable);

}  // namespace

bool CanConvert(od_dtype from, od_dtype to) { return kLoops[from][to] != nullptr; }

void Convert(od::Call& call, od_dtype from, const void* source, od_dtype to, void* target,
             int64_t count) {
  od::Require(CanConvert(from, to), od::NameOf(from), " cannot be read as ", od::NameOf(to));
  call.ParallelFor(count, kChunkCost, [&](int64_t begin, int64_t end) {
    kLoops[from][to](source, target, begin, end);
  });
}

}  // namespace portable
