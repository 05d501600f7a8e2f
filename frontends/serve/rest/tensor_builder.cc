#include "serve/rest/tensor_builder.h"

#include <cmath>
#include <numeric>

#include "serve/core/tensors.h"
#include "serve/rest/quick_float.h"

namespace opdock::serve {

void TensorBuilder::AddBlock(json::Value& value) {
  Read(value, 0);
  EndBlock();
}

void TensorBuilder::AddBinary(json::Object& object) {
  if (dtype_ != DType::kString) {
    Refuse("JSON Value: {{...}} Type: Object is not of expected type: {}", NameOf(dtype_));
  }
  strings_.push_back(json::ReadBinary(object));
  EndBlock();
}

void TensorBuilder::Read(json::Value& value, size_t level) {
  if (json::IsList(value)) return ReadList(value, level);
  if (rank_ == kOpenRank) rank_ = level;
  if (level != rank_) {
    Refuse("JSON Value: {} found at incorrect level: {} in the JSON DOM. Expected at level: {}",
           json::Quote(value), level + 1, rank_);
  }
  ReadElement(value);
}

void TensorBuilder::ReadList(json::Value& list, size_t level) {
  if (level >= rank_)
    Refuse("Encountered list at unexpected level: {} expected < {}", level, rank_);
  if (level >= kDeepestList) Refuse("lists nest deeper than the limit of {}", kDeepestList);
  if (level == dims_.size()) dims_.push_back(Shape::kUnknown);

  int64_t size = 0;
  for (auto item : json::Checked(list.get_array())) {
    ++size;
    json::Value& value = json::Checked(item);
    const char* const text = value.raw_json_token().data();
    float number = 0;
    if (level + 1 == rank_ && dtype_ == DType::kFloat32 && ReadFloatQuickly(text, number)) {
      Append(number);
    } else {
      Read(value, level + 1);
    }
  }

  if (rank_ == kOpenRank) rank_ = level + 1;
  if (dims_[level] == Shape::kUnknown) dims_[level] = size;
  if (size != dims_[level]) {
    Refuse("Encountered list at unexpected size: {} at level: {} expected size: {}", size, level,
           dims_[level]);
  }
}

void TensorBuilder::ReadElement(json::Value& value) {
  using enum DType;
  switch (dtype_) {
    case kFloat32: return ReadNumber<float>(value);
    case kFloat64: return ReadNumber<double>(value);
    case kFloat16: return ReadNumber<Half>(value);
    case kBFloat16: return ReadNumber<BFloat16>(value);
    case kInt8: return ReadNumber<int8_t>(value);
    case kInt16: return ReadNumber<int16_t>(value);
    case kInt32: return ReadNumber<int32_t>(value);
    case kInt64: return ReadNumber<int64_t>(value);
    case kUInt8: return ReadNumber<uint8_t>(value);
    case kUInt16: return ReadNumber<uint16_t>(value);
    case kUInt32: return ReadNumber<uint32_t>(value);
    case kUInt64: return ReadNumber<uint64_t>(value);
    case kString: return ReadString(value);
    case kBool: {
      bool truth = false;
      if (value.get(truth) != simdjson::SUCCESS) RefuseType(value);
      return Append(truth);
    }
    default:
      Fail(Code::kUnimplemented, "Conversion of JSON Value: {} to type: {}", json::Quote(value),
           NameOf(dtype_));
  }
}

template <class T>
void TensorBuilder::ReadNumber(json::Value& value) {
  const auto number = json::ReadNumber<std::conditional_t<std::is_integral_v<T>, T, double>>(value);
  if (!number) RefuseType(value);
  const auto element = static_cast<T>(*number);
  if constexpr (!std::is_integral_v<T>) {
    if (std::isfinite(*number) && std::isinf(static_cast<od::Wide<T>>(element))) RefuseType(value);
  }
  Append(element);
}

void TensorBuilder::ReadString(json::Value& value) {
  if (json::IsString(value)) {
    strings_.emplace_back(json::Checked(value.get_string()));
    return;
  }
  if (!json::IsObject(value)) RefuseType(value);
  json::Object object = json::Checked(value.get_object());
  if (!json::IsBinary(object))
    Refuse("JSON Value: {{...}} not formatted correctly for base64 data");
  strings_.push_back(json::ReadBinary(object));
}

void TensorBuilder::RefuseType(json::Value& value) const {
  const std::string_view text = json::Quote(value);
  Refuse("JSON Value: {} Type: {} is not of expected type: {}", text, json::TypeOf(value),
         NameOf(dtype_));
}

void TensorBuilder::EndBlock() {
  if (blocks_++ == 0) first_dims_ = dims_;
  if (dims_ != first_dims_) {
    const auto count = [](const std::vector<int64_t>& dims) {
      return std::reduce(dims.begin(), dims.end(), int64_t{1}, std::multiplies());
    };
    if (count(dims_) != count(first_dims_)) {
      Refuse("Expecting tensor size: {} but got: {}", count(first_dims_), count(dims_));
    }
    Refuse("Expecting shape {} but got: {}", Shape(first_dims_).ToString(),
           Shape(dims_).ToString());
  }
  dims_.clear();
  rank_ = kOpenRank;
}

Tensor TensorBuilder::Stacked() const {
  std::vector<int64_t> dims = {blocks_};
  dims.insert(dims.end(), first_dims_.begin(), first_dims_.end());
  return WithShape(std::move(dims));
}

Tensor TensorBuilder::WithShape(const Shape& shape) const {
  if (dtype_ == DType::kString) return Tensor::Strings(shape, strings_);
  if (IsHandle(dtype_)) Fail(Code::kUnimplemented, "a {} cannot be sent", NameOf(dtype_));
  return TensorOfElements(dtype_, shape, std::span(numbers_).first(used_));
}

}  // namespace opdock::serve
