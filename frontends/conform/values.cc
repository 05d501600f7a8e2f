#include "conform/values.h"

#include <fmt/core.h>

#include <cmath>
#include <cstring>

#include "io/elements.h"
#include "io/visit.h"

namespace opdock::conform {
namespace {

// Calls `action` with a value of the type in which the dtype stores a number.
template <class Action>
void WithStorage(const Tensor& tensor, const Action& action) {
  io::VisitElements(tensor, [&]<class T>(const T* /*elements*/) {
    if constexpr (std::is_same_v<T, String>) {
      throw Error(Code::kInvalidArgument, "string is no number");
    } else if constexpr (requires(T number) { number.imag(); }) {
      action(typename T::value_type{});
    } else {
      action(T{});
    }
  });
}

int64_t CountOf(const Shape& shape) {
  constexpr int64_t kMostElements = int64_t{1} << 27;
  int64_t count = std::ranges::count(shape.dims(), 0) > 0 ? 0 : 1;
  for (const int64_t size : shape.dims()) {
    if (size < 0 || (count > 0 && size > kMostElements / count)) {
      throw Error(Code::kOutOfRange, "cannot make a tensor of shape " + shape.ToString());
    }
    count *= size;
  }
  return count;
}

double TypicalSize(std::vector<double> numbers) {
  std::erase_if(numbers, [](double number) { return !std::isfinite(number); });
  if (numbers.empty()) return 0;
  for (double& number : numbers) number = std::abs(number);
  const auto middle = numbers.begin() + (std::ssize(numbers) - 1) / 2;
  std::ranges::nth_element(numbers, middle);
  return *middle;
}

std::vector<int64_t> UnequalElements(const Tensor& got, const Tensor& wanted) {
  std::vector<int64_t> indices;
  const size_t size = SizeOf(got.dtype());
  for (int64_t i = 0; i < got.size(); ++i) {
    if (got.dtype() == DType::kString
            ? got.values<String>()[i] != wanted.values<String>()[i]
            : std::memcmp(&got.bytes()[i * size], &wanted.bytes()[i * size], size) != 0) {
      indices.push_back(i);
    }
  }
  return indices;
}

std::vector<int64_t> DistantElements(const Tensor& got, const Tensor& wanted,
                                     const Tolerance& tolerance) {
  const std::vector<double> a = ToNumbers(got);
  const std::vector<double> b = ToNumbers(wanted);
  const double terms = static_cast<double>(tolerance.largest_input) / got.size();
  const double floor = std::max({1.0, TypicalSize(b), std::sqrt(terms)});
  const double share =
      tolerance.is_exact ? 0 : std::max(ToleranceOf(got.dtype()), tolerance.at_least);
  std::vector<int64_t> indices;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    if (std::isfinite(b[i]) && std::abs(a[i] - b[i]) <= share * (std::abs(b[i]) + floor)) continue;
    const auto index = static_cast<int64_t>(IsComplex(got.dtype()) ? i / 2 : i);
    if (indices.empty() || indices.back() != index) indices.push_back(index);
  }
  return indices;
}

}  // namespace

Random::Random(uint64_t seed, std::string_view salt) : state_(seed) {
  for (const char c : salt) state_ = Next() ^ static_cast<uint8_t>(c);
}

uint64_t Random::Next() {
  uint64_t bits = state_ += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30U) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27U) * 0x94d049bb133111eb;
  return bits ^ bits >> 31U;
}

bool IsFloat(DType dtype) {
  using enum DType;
  return dtype == kFloat32 || dtype == kFloat64 || dtype == kFloat16 || dtype == kBFloat16;
}

bool IsComplex(DType dtype) { return dtype == DType::kComplex64 || dtype == DType::kComplex128; }

std::vector<double> ToNumbers(const Tensor& tensor) {
  std::vector<double> numbers;
  WithStorage(tensor, [&]<class T>(T /*type*/) {
    const auto* first = reinterpret_cast<const T*>(tensor.bytes().data());
    numbers.assign(first, first + tensor.bytes().size() / sizeof(T));
  });
  return numbers;
}

Tensor FromNumbers(DType dtype, const Shape& shape, const std::vector<double>& numbers) {
  if (std::ssize(numbers) != CountOf(shape) * (IsComplex(dtype) ? 2 : 1)) {
    throw Error(Code::kInvalidArgument, "the numbers do not fill shape " + shape.ToString());
  }
  Tensor tensor(dtype, shape);
  WithStorage(tensor, [&]<class T>(T /*type*/) {
    auto* element = reinterpret_cast<T*>(tensor.mutable_bytes().data());
    for (const double number : numbers) {
      if constexpr (std::is_integral_v<T>) {
        const bool is_past_int64 =
            std::is_same_v<T, uint64_t> && number >= 0x1p63 && number < 0x1p64;
        *element++ = is_past_int64 ? static_cast<T>(number)
                                   : static_cast<T>(std::llround(std::floor(number)));
      } else {
        *element++ = static_cast<T>(number);
      }
    }
  });
  return tensor;
}

Tensor RandomTensor(Random& random, DType dtype, const Shape& shape, double low, double high) {
  if (dtype == DType::kString) {
    std::vector<std::string> words(CountOf(shape));
    for (std::string& word : words) {
      word.resize(random.Below(6));
      for (char& c : word) c = "abcZ 1"[random.Below(6)];
    }
    return Tensor::Strings(shape, words);
  }
  std::vector<double> numbers(CountOf(shape) * (IsComplex(dtype) ? 2 : 1));
  for (double& number : numbers) {
    number = dtype == DType::kBool ? random.Between(0, 2) : random.Between(low, high);
  }
  return FromNumbers(dtype, shape, numbers);
}

Tensor RandomTensor(Random& random, DType dtype, const Shape& shape) {
  if (IsFloat(dtype) || IsComplex(dtype)) return RandomTensor(random, dtype, shape, -2, 2);
  const bool is_unsigned = NameOf(dtype).find("uint") != std::string_view::npos;
  return RandomTensor(random, dtype, shape, is_unsigned ? 0 : -9, 10);
}

double ToleranceOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat64:
    case DType::kComplex128: return 1e-11;
    case DType::kFloat32:
    case DType::kComplex64: return 5e-5;
    case DType::kFloat16: return 4e-3;
    case DType::kBFloat16: return 3e-2;
    default: return 0;
  }
}

std::string Mismatch(const Tensor& got, const Tensor& wanted, const Tolerance& tolerance) {
  if (got.dtype() != wanted.dtype() || got.shape() != wanted.shape()) {
    return fmt::format("is {}{}, not {}{}", NameOf(got.dtype()), got.shape().ToString(),
                       NameOf(wanted.dtype()), wanted.shape().ToString());
  }
  if (got.size() == 0 ||
      std::memcmp(got.bytes().data(), wanted.bytes().data(), got.bytes().size()) == 0) {
    return "";
  }
  const std::vector<int64_t> wrong = ToleranceOf(got.dtype()) > 0
                                         ? DistantElements(got, wanted, tolerance)
                                         : UnequalElements(got, wanted);
  if (wrong.empty()) return "";
  std::vector<int64_t> position(got.rank());
  for (int64_t axis = got.rank() - 1, rest = wrong[0]; axis >= 0; rest /= got.dims()[axis--]) {
    position[axis] = rest % got.dims()[axis];
  }
  return fmt::format("has {} at {}, not {}; {} of {} elements differ",
                     io::FormatElement(got, wrong[0]), Shape(position).ToString(),
                     io::FormatElement(wanted, wrong[0]), wrong.size(), got.size());
}

}  // namespace opdock::conform
