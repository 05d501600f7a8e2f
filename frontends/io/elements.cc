#include "io/elements.h"

#include <fmt/core.h>
#include <opdock/escape.h>
#include <opdock/plugin/narrow.hpp>

#include <cmath>
#include <optional>

#include "io/visit.h"

namespace opdock::io {
namespace {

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

bool IsNarrow(const Tensor& tensor) { return od::IsNarrow(static_cast<od_dtype>(tensor.dtype())); }

float WideElement(const Tensor& tensor, int64_t index) {
  return od::Widen(static_cast<od_dtype>(tensor.dtype()), ElementsOf<uint8_t>(tensor)[index]);
}

}  // namespace

Tensor Widened(const Tensor& tensor) {
  if (!IsNarrow(tensor)) return tensor;
  Tensor wide(DType::kFloat32, tensor.shape());
  const std::span<float> values = wide.mutable_values<float>();
  for (int64_t i = 0; i < tensor.size(); ++i) values[i] = WideElement(tensor, i);
  return wide;
}

std::string FormatElement(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() == DType::kBool)
    return ElementsOf<uint8_t>(tensor)[index] != 0 ? "true" : "false";
  if (IsNarrow(tensor)) return Format(WideElement(tensor, index));
  return VisitElements(tensor, [&](const auto* elements) { return Format(elements[index]); });
}

std::string Escape(std::string_view text) {
  std::string doubled;
  for (const char c : text) doubled.append(c == '\\' ? 2 : 1, c);
  return EscapeControls(doubled);
}

Difference Compare(const Tensor& a, const Tensor& b) {
  if (IsNarrow(a)) return Compare(Widened(a), Widened(b));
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

}  // namespace opdock::io
