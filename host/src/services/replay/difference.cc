#include <opdock/difference.h>

#include <cmath>
#include <limits>

#include "base/errors.h"

namespace opdock {
namespace {

constexpr double kInfinite = std::numeric_limits<double>::infinity();

// T is the element, or a part of a complex one.
template <class T>
Difference MeasureFloats(const Tensor& expected, const Tensor& actual) {
  const auto* wanted = reinterpret_cast<const T*>(expected.bytes().data());
  const auto* got = reinterpret_cast<const T*>(actual.bytes().data());
  double scale = 0;
  double widest = 0;
  size_t worst = 0;
  for (size_t i = 0; i < expected.bytes().size() / sizeof(T); ++i) {
    const auto a = static_cast<double>(wanted[i]);
    const auto b = static_cast<double>(got[i]);
    if (std::isfinite(a)) scale = std::max(scale, std::abs(a));
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    const double gap = std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : kInfinite;
    if (gap > widest) std::tie(widest, worst) = std::pair(gap, i);
  }
  if (widest == 0) return {};
  return {widest / (scale > 0 ? scale : 1),
          fmt::format("has {:.9g} at flat index {}, not {:.9g}", static_cast<double>(got[worst]),
                      worst * sizeof(T) / SizeOf(expected.dtype()),
                      static_cast<double>(wanted[worst]))};
}

Difference Unequal(ptrdiff_t index, ptrdiff_t count) {
  return index == count ? Difference()
                        : Difference{kInfinite, fmt::format("differs at flat index {}", index)};
}

}  // namespace

Difference MeasureDifference(const Tensor& expected, const Tensor& actual) {
  if (!std::ranges::equal(expected.dims(), actual.dims())) {
    return {kInfinite, fmt::format("has shape {}, not {}", actual.shape().ToString(),
                                   expected.shape().ToString())};
  }
  if (expected.bytes().data() == actual.bytes().data()) return {};
  switch (expected.dtype()) {
    case DType::kFloat32:
    case DType::kComplex64: return MeasureFloats<float>(expected, actual);
    case DType::kFloat64:
    case DType::kComplex128: return MeasureFloats<double>(expected, actual);
    case DType::kFloat16: return MeasureFloats<Half>(expected, actual);
    case DType::kBFloat16: return MeasureFloats<BFloat16>(expected, actual);
    case DType::kResource:
    case DType::kVariant: return {};
    case DType::kString: {
      const std::span strings = expected.values<String>();
      const auto first =
          std::ranges::mismatch(strings, actual.values<String>(), {}, &String::view, &String::view)
              .in1;
      return Unequal(first - strings.begin(), expected.size());
    }
    default: {
      const std::span bytes = expected.bytes();
      const ptrdiff_t offset = std::ranges::mismatch(bytes, actual.bytes()).in1 - bytes.begin();
      return Unequal(offset / static_cast<ptrdiff_t>(SizeOf(expected.dtype())), expected.size());
    }
  }
}

}  // namespace opdock
