#include <opdock/attr.h>

#include "base/errors.h"
#include "memory/tensor_access.h"

namespace opdock {
namespace {

// Numbers cross the ABI as they are. The other kinds need a view.
od_string AbiView(const std::string& text) { return {text.data(), text.size()}; }
od_string AbiView(const FunctionRef& function) { return AbiView(function.name); }
od_shape AbiView(const Shape& shape) { return {shape.dims().data(), shape.rank()}; }
// Attributes never change, so the program must be left with no way to write these.
std::vector<Tensor> Frozen(std::vector<Tensor> tensors) {
  for (Tensor& tensor : tensors) {
    internal::Buffer* buffer = internal::TensorAccess::BufferOf(tensor);
    if (buffer == nullptr || !buffer->is_exposed) continue;
    if (buffer->BeginWrite()) {
      buffer->is_exposed = false;
    } else {
      tensor = internal::TensorAccess::Clone(*internal::TensorAccess::Raw(tensor));
    }
  }
  return tensors;
}

const od_tensor* AbiView(const Tensor& tensor) { return internal::TensorAccess::Raw(tensor); }

template <class T>
std::vector<T> Single(T value) {
  std::vector<T> values;
  values.push_back(std::move(value));
  return values;
}

std::string Describe(const FunctionRef& function) {
  std::vector<std::string> attrs;
  attrs.reserve(function.attrs.size());
  for (const auto& [name, value] : function.attrs) attrs.push_back(name + "=" + value.ToString());
  return attrs.empty() ? function.name : function.name + "(" + internal::Join(attrs, ",") + ")";
}

}  // namespace

std::string_view NameOf(AttrKind kind) {
  static constexpr std::array kNames = {"int",  "float", "bool",   "string",
                                        "type", "shape", "tensor", "func"};
  return kNames.at(static_cast<size_t>(kind) - OD_ATTR_INT);
}

template <class T>
AttrValue::AttrValue(AttrKind kind, bool is_list, std::vector<T> values)
    : kind_(kind), is_list_(is_list), size_(values.size()) {
  if constexpr (std::is_scalar_v<T>) {
    const auto owner = std::make_shared<const std::vector<T>>(std::move(values));
    values_ = abi_values_ = owner->data();
    owner_ = owner;
  } else {
    struct Owner {
      std::vector<T> values;
      std::vector<decltype(AbiView(std::declval<T>()))> views;
    };
    const auto owner = std::make_shared<Owner>();
    owner->values = std::move(values);
    for (const T& value : owner->values) owner->views.push_back(AbiView(value));
    values_ = owner->values.data();
    abi_values_ = owner->views.data();
    owner_ = owner;
  }
}

using enum AttrKind;

AttrValue::AttrValue(int64_t value) : AttrValue(kInt, false, Single(value)) {}
AttrValue::AttrValue(float value) : AttrValue(kFloat, false, Single(value)) {}
AttrValue::AttrValue(bool value) : AttrValue(kBool, false, Single<uint8_t>(value ? 1 : 0)) {}
AttrValue::AttrValue(std::string value) : AttrValue(kString, false, Single(std::move(value))) {}
AttrValue::AttrValue(DType value) : AttrValue(kType, false, Single(value)) {}
AttrValue::AttrValue(Shape value) : AttrValue(kShape, false, Single(std::move(value))) {}
AttrValue::AttrValue(Tensor value) : AttrValue(kTensor, false, Frozen(Single(std::move(value)))) {}
AttrValue::AttrValue(FunctionRef value) : AttrValue(kFunction, false, Single(std::move(value))) {}

AttrValue::AttrValue(std::vector<int64_t> values) : AttrValue(kInt, true, std::move(values)) {}
AttrValue::AttrValue(std::vector<float> values) : AttrValue(kFloat, true, std::move(values)) {}
AttrValue::AttrValue(const std::vector<bool>& values)
    : AttrValue(kBool, true, std::vector<uint8_t>(values.begin(), values.end())) {}
AttrValue::AttrValue(std::vector<std::string> values)
    : AttrValue(kString, true, std::move(values)) {}
AttrValue::AttrValue(std::vector<DType> values) : AttrValue(kType, true, std::move(values)) {}
AttrValue::AttrValue(std::vector<Shape> values) : AttrValue(kShape, true, std::move(values)) {}
AttrValue::AttrValue(std::vector<Tensor> values)
    : AttrValue(kTensor, true, Frozen(std::move(values))) {}
AttrValue::AttrValue(std::vector<FunctionRef> values)
    : AttrValue(kFunction, true, std::move(values)) {}

template <class T>
std::span<const T> AttrValue::ValuesIf(AttrKind kind) const {
  if (kind != kind_) return {};
  return {static_cast<const T*>(values_), size_};
}

std::span<const int64_t> AttrValue::ints() const { return ValuesIf<int64_t>(kInt); }
std::span<const float> AttrValue::floats() const { return ValuesIf<float>(kFloat); }
std::span<const uint8_t> AttrValue::bools() const { return ValuesIf<uint8_t>(kBool); }
std::span<const std::string> AttrValue::strings() const { return ValuesIf<std::string>(kString); }
std::span<const DType> AttrValue::types() const { return ValuesIf<DType>(kType); }
std::span<const Shape> AttrValue::shapes() const { return ValuesIf<Shape>(kShape); }
std::span<const Tensor> AttrValue::tensors() const { return ValuesIf<Tensor>(kTensor); }
std::span<const FunctionRef> AttrValue::functions() const {
  return ValuesIf<FunctionRef>(kFunction);
}

od_attr AttrValue::ToAbi(const char* name) const {
  return {name, static_cast<od_attr_kind>(kind_), is_list_ ? 1 : 0, size_, abi_values_};
}

std::string AttrValue::ToString() const {
  std::vector<std::string> items;
  items.reserve(size_);
  for (const int64_t value : ints()) items.push_back(std::to_string(value));
  for (const float value : floats()) items.push_back(fmt::format("{}", value));
  for (const uint8_t value : bools()) items.emplace_back(value != 0 ? "true" : "false");
  for (const std::string& value : strings()) items.push_back("'" + value + "'");
  for (const DType value : types()) items.emplace_back(NameOf(value));
  for (const Shape& value : shapes()) items.push_back(value.ToString());
  for (const Tensor& value : tensors()) {
    items.push_back(fmt::format("{}{}", NameOf(value.dtype()), value.shape().ToString()));
  }
  for (const FunctionRef& value : functions()) items.push_back(Describe(value));
  return is_list_ ? "[" + internal::Join(items, ",") + "]" : items[0];
}

}  // namespace opdock
