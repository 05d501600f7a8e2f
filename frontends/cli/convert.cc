#include "convert.h"

#include <opdock/log.h>

#include <cmath>
#include <limits>

#include "io/visit.h"

namespace opdock::cli {
namespace {

enum class Kind : uint8_t { kBool, kInteger, kReal, kComplex, kOther };

Kind KindOf(DType dtype) {
  using enum DType;
  switch (dtype) {
    case kBool: return Kind::kBool;
    case kFloat16:
    case kBFloat16:
    case kFloat32:
    case kFloat64: return Kind::kReal;
    case kComplex64:
    case kComplex128: return Kind::kComplex;
    case kString:
    case kResource:
    case kVariant: return Kind::kOther;
    default: return Kind::kInteger;
  }
}

// It holds every element of every dtype exactly.
using Number = std::complex<long double>;
static_assert(std::numeric_limits<long double>::digits >= 64);

template <class T>
constexpr bool kIsComplex = requires(T value) { value.imag(); };

template <class T>
Number Widen(T element) {
  if constexpr (kIsComplex<T>) {
    return {element.real(), element.imag()};
  } else if constexpr (std::is_same_v<T, String>) {
    return {};
  } else {
    return static_cast<long double>(static_cast<od::Wide<T>>(element));
  }
}

template <class T>
T Narrow(Number number, DType dtype) {
  if constexpr (kIsComplex<T>) {
    using Part = typename T::value_type;
    return {static_cast<Part>(number.real()), static_cast<Part>(number.imag())};
  } else if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (number.real() < Limits::min() || number.real() > Limits::max()) {
      throw Error(Code::kInvalidArgument,
                  fmt::format("takes {}, which cannot hold {:.0f}", NameOf(dtype), number.real()));
    }
    return static_cast<T>(number.real());
  } else if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(number.real());
  } else if constexpr (std::is_same_v<T, String>) {
    return {};
  } else {
    return T(static_cast<double>(number.real()));
  }
}

bool IsFinite(Number number) {
  return std::isfinite(number.real()) && std::isfinite(number.imag());
}

}  // namespace

Tensor Convert(const Tensor& value, DType dtype) {
  if (value.dtype() == dtype || dtype == DType::kNone) return value;
  const bool is_number = KindOf(dtype) != Kind::kOther;
  if (value.size() == 0 && (is_number || dtype == DType::kString)) return {dtype, value.shape()};
  if (!is_number || KindOf(value.dtype()) > KindOf(dtype)) {
    throw Error(Code::kInvalidArgument,
                fmt::format("takes {}, but got {}; convert the array with astype", NameOf(dtype),
                            NameOf(value.dtype())));
  }

  // A block at a time, so that each dtype needs one loop in and one loop out.
  constexpr int64_t kBlock = 1024;
  Tensor result(dtype, value.shape());
  std::byte* const target = result.mutable_bytes().data();
  std::vector<Number> block;
  int64_t overflows = 0;
  for (int64_t start = 0; start < value.size(); start += kBlock) {
    block.resize(std::min(kBlock, value.size() - start));
    io::VisitElements(value, [&]<class T>(const T* source) {
      std::transform(source + start, source + start + block.size(), block.begin(), Widen<T>);
    });
    io::VisitElements(result, [&]<class T>(const T* /*elements*/) {
      T* next = reinterpret_cast<T*>(target) + start;
      for (const Number number : block) {
        *next = Narrow<T>(number, dtype);
        if (!IsFinite(Widen(*next++)) && IsFinite(number)) ++overflows;
      }
    });
  }
  if (overflows > 0) {
    Log(LogLevel::kWarning, fmt::format("{} of the fed values are too large for {}, and become "
                                        "infinite",
                                        overflows, NameOf(dtype)));
  }
  return result;
}

}  // namespace opdock::cli
