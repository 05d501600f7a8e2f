// Conversions between dtypes.
#include <cmath>

#include "drivers/wide.h"
#include "families.h"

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
    static_cast<To*>(target)[i] = CastOne<To, od::Wide<From>>(static_cast<const From*>(source)[i]);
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

// The stored bits of a float's significand, or of a complex number's parts. 0 for other dtypes.
int SignificandBits(od_dtype dtype) {
  switch (dtype) {
    case OD_BFLOAT16: return 7;
    case OD_FLOAT16: return 10;
    case OD_FLOAT32:
    case OD_COMPLEX64: return 23;
    case OD_FLOAT64:
    case OD_COMPLEX128: return 52;
    default: return 0;
  }
}

// A copy of `x` without the lowest `dropped` bits of each significand. NaN stays NaN.
template <class Float, class Bits>
const void* Truncated(od::Call& call, od::Tensor x, int dropped) {
  const std::span<Float> copy = call.Scratch<Float>(x.byte_size() / sizeof(Float));
  std::transform(Elements<Float>(x), Elements<Float>(x) + copy.size(), copy.begin(), [&](Float v) {
    return std::isnan(v) ? v : std::bit_cast<Float>(std::bit_cast<Bits>(v) >> dropped << dropped);
  });
  return copy.data();
}

class Cast {
 public:
  explicit Cast(const od::Node& node) : from_(node.Type("SrcT")), to_(node.Type("DstT")) {
    if (from_ != to_ && kLoops[from_][to_] == nullptr) {
      od::Decline("there is no cast from ", od::NameOf(from_), " to ", od::NameOf(to_));
    }
    if (node.Bool("Truncate") && SignificandBits(to_) > 0 && WideDType(from_) == from_) {
      dropped_bits_ = SignificandBits(from_) - SignificandBits(to_);
    }
  }

  void operator()(od::Call& call, od::Tensor x) const {
    if (from_ == to_) return call.Share(0, x);
    const void* source = x.bytes();
    if (dropped_bits_ > 0) {
      source = SignificandBits(from_) == SignificandBits(OD_FLOAT32)
                   ? Truncated<float, uint32_t>(call, x, dropped_bits_)
                   : Truncated<double, uint64_t>(call, x, dropped_bits_);
    }
    Convert(call, from_, source, to_, call.Output(0, x.dims()).mutable_bytes(), x.size());
  }

 private:
  od_dtype from_;
  od_dtype to_;
  int dropped_bits_ = 0;
};

}  // namespace

void Convert(od::Call& call, od_dtype from, const void* source, od_dtype to, void* target,
             int64_t count) {
  od::Require(kLoops[from][to] != nullptr, od::NameOf(from), " cannot be read as ", od::NameOf(to));
  call.ParallelFor(count, kChunkCost, [&](int64_t begin, int64_t end) {
    kLoops[from][to](source, target, begin, end);
  });
}

void RegisterCast(od::Plugin& plugin) { plugin.Kernel<Cast>("Cast"); }

}  // namespace portable
