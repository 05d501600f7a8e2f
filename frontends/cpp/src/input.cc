#include <fmt/format.h>
#include <opdock/input.h>

#include <cmath>
#include <limits>

namespace opdock {
namespace {

[[noreturn]] void Refuse(const std::string& message) {
  throw Error(Code::kInvalidArgument, message);
}

// Reals may round. Integers and bools must keep their value.
template <class To, class From>
bool Fits(From value) {
  if constexpr (!std::is_integral_v<To>) {
    return true;
  } else if constexpr (std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    return value == std::trunc(value) && value >= static_cast<From>(Limits::min()) &&
           value < std::ldexp(1.0, Limits::digits);
  } else if constexpr (std::is_same_v<To, bool>) {
    return value == 0 || value == 1;
  } else {
    return std::in_range<To>(value);
  }
}

template <class To, class From>
Tensor ConvertTo(const Tensor& literal) {
  Tensor result(kDType<To>, literal.shape());
  std::ranges::transform(literal.values<From>(), result.mutable_values<To>().begin(), [](From x) {
    if (!Fits<To>(x)) Refuse(fmt::format("{} is no value of {}", x, NameOf(kDType<To>)));
    return static_cast<To>(x);
  });
  return result;
}

template <class From, class... To>
Tensor ConvertAmong(const Tensor& literal, DType dtype) {
  Tensor result;
  ((dtype == kDType<To> ? void(result = ConvertTo<To, From>(literal)) : void()), ...);
  if (!result) Refuse(fmt::format("a number cannot stand for a {}", NameOf(dtype)));
  return result;
}

template <class From>
Tensor ConvertFrom(const Tensor& literal, DType dtype) {
  return ConvertAmong<From, float, double, Half, BFloat16, int8_t, int16_t, int32_t, int64_t,
                      uint8_t, uint16_t, uint32_t, uint64_t, bool, std::complex<float>,
                      std::complex<double>>(literal, dtype);
}

Tensor Convert(const Tensor& literal, DType dtype) {
  if (literal.dtype() == DType::kFloat64) return ConvertFrom<double>(literal, dtype);
  if (literal.dtype() == DType::kInt64) return ConvertFrom<int64_t>(literal, dtype);
  return ConvertFrom<uint64_t>(literal, dtype);
}

Tensor Stack(const std::vector<Tensor>& items, DType dtype) {
  std::vector<int64_t> dims = {std::ssize(items)};
  if (!items.empty()) dims.insert(dims.end(), items[0].dims().begin(), items[0].dims().end());
  for (const Tensor& item : items) {
    if (item.dtype() == dtype && item.shape() == items[0].shape()) continue;
    Refuse(fmt::format("the items of a list must be alike, but one is {} {} and another {} {}",
                       NameOf(dtype), items[0].shape().ToString(), NameOf(item.dtype()),
                       item.shape().ToString()));
  }
  if (dtype == DType::kString) {
    std::vector<String> texts;
    for (const Tensor& item : items) {
      std::ranges::copy(item.values<String>(), std::back_inserter(texts));
    }
    return Tensor::Of(dims, texts);
  }
  Tensor stacked(dtype, dims);
  auto next = stacked.mutable_bytes().begin();
  for (const Tensor& item : items) next = std::ranges::copy(item.bytes(), next).out;
  return stacked;
}

}  // namespace

Input::Input(std::initializer_list<Input> items) : items_(items) {
  if (std::ranges::all_of(items_, &Input::is_literal)) {
    literal_dtype_ = items_.empty() ? DType::kInt32 : CommonDType(items_);
  }
}

DType Input::dtype() const {
  if (is_literal()) return literal_dtype_;
  if (output_) return output_.dtype();
  if (tensor_) return tensor_.dtype();
  if (items_.empty()) Refuse("an input is an Output or a Tensor that holds nothing");
  return CommonDType(items_);
}

Tensor Input::ToTensor(DType wanted) const {
  if (output_) return {};
  if (tensor_) return is_literal() ? Convert(tensor_, wanted) : tensor_;
  std::vector<Tensor> items;
  for (const Input& item : items_) {
    items.push_back(item.ToTensor(item.is_literal() ? wanted : item.dtype()));
    if (!items.back()) return {};
  }
  return Stack(items, wanted);
}

DType CommonDType(std::span<const Input> inputs) {
  const auto typed = std::ranges::find_if_not(inputs, &Input::is_literal);
  if (typed != inputs.end()) return typed->dtype();
  for (const DType dtype : {DType::kFloat32, DType::kInt64, DType::kInt32, DType::kBool}) {
    if (std::ranges::count(inputs, dtype, &Input::dtype) > 0) return dtype;
  }
  return DType::kNone;
}

}  // namespace opdock
