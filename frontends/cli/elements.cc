#include "elements.h"

#include <fmt/core.h>
#include <opdock/escape.h>

#include <cmath>
#include <optional>

namespace opdock::cli {
namespace {

template <class T>
const T* ElementsOf(const Tensor& tensor) {
  return reinterpret_cast<const T*>(tensor.bytes().data());
}

// Calls `visit` with a pointer to the elements. Quantized numbers count as plain integers.
template <class Visitor>
auto VisitElements(const Tensor& tensor, const Visitor& visit) {
  using enum DType;
  switch (tensor.dtype()) {
    case kFloat32: return visit(ElementsOf<float>(tensor));
    case kFloat64: return visit(ElementsOf<double>(tensor));
    case kFloat16: return visit(ElementsOf<Half>(tensor));
    case kBFloat16: return visit(ElementsOf<BFloat16>(tensor));
    case kInt8:
    case kQInt8: return visit(ElementsOf<int8_t>(tensor));
    case kInt16:
    case kQInt16: return visit(ElementsOf<int16_t>(tensor));
    case kInt32:
    case kQInt32: return visit(ElementsOf<int32_t>(tensor));
    case kInt64: return visit(ElementsOf<int64_t>(tensor));
    case kBool:
    case kUInt8:
    case kQUInt8: return visit(ElementsOf<uint8_t>(tensor));
    case kUInt16:
    case kQUInt16: return visit(ElementsOf<uint16_t>(tensor));
    case kUInt32: return visit(ElementsOf<uint32_t>(tensor));
    case kUInt64: return visit(ElementsOf<uint64_t>(tensor));
    case kComplex64: return visit(ElementsOf<std::complex<float>>(tensor));
    case kComplex128: return visit(ElementsOf<std::complex<double>>(tensor));
    case kString: return visit(ElementsOf<String>(tensor));
    default:
      throw Error(Code::kUnimplemented, fmt::format("{} has no values", NameOf(tensor.dtype())));
  }
}

template <class T>
std::string Format(T number) {
  return fmt::format("{}", +static_cast<od::Wide<T>>(number));
}

template <class T>
std::string Format(std::complex<T> number) {
  return fmt::format("{}{:+}j", number.real(), number.imag());
}

std::string Format(String text) { return '"' + Escape(text) + '"'; }

// Nothing if the two have the same bits.
template <class T>
std::optional<double> Distance(const T& a, const T& b) {
  if constexpr (std::is_same_v<T, String>) {
    return a == b ? std::nullopt : std::optional(0.0);
  } else {
    using Bits = std::array<std::byte, sizeof(T)>;
    if (std::bit_cast<Bits>(a) == std::bit_cast<Bits>(b)) return std::nullopt;
    if constexpr (std::is_integral_v<T>) {
      return static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b));
    } else {
      return std::abs(static_cast<od::Wide<T>>(a) - static_cast<od::Wide<T>>(b));
    }
  }
}

}  // namespace

std::string FormatElement(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() == DType::kBool)
    return ElementsOf<uint8_t>(tensor)[index] != 0 ? "true" : "false";
  return VisitElements(tensor, [&](const auto* elements) { return Format(elements[index]); });
}

std::string Escape(std::string_view text) {
  std::string doubled;
  for (const char c : text) doubled.append(c == '\\' ? 2 : 1, c);
  return EscapeControls(doubled);
}

Difference Compare(const Tensor& a, const Tensor& b) {
  return VisitElements(a, [&]<class T>(const T* first) {
    const T* const second = ElementsOf<T>(b);
    Difference difference;
    for (int64_t i = 0; i < a.size(); ++i) {
      const std::optional<double> distance = Distance(first[i], second[i]);
      if (!distance) continue;
      ++difference.count;
      if (*distance > difference.largest || std::isnan(*distance)) difference.largest = *distance;
    }
    return difference;
  });
}

}  // namespace opdock::cli
