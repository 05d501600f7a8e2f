#include "serve/rest/tensor_builder.h"

#include <numeric>
#include <utility>

#include "serve/core/tensors.h"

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
  if (json::IsList(value)) return ReadList(json::Checked(value.get_array()), level);
  if (rank_ == kOpenRank) rank_ = level;
  if (level != rank_) {
    Refuse("JSON Value: {} found at incorrect level: {} in the JSON DOM. Expected at level: {}",
           json::Quote(value), level + 1, rank_);
  }
  ReadElement(value);
}

void TensorBuilder::ReadList(json::Array list, size_t level) {
  if (level >= rank_)
    Refuse("Encountered list at unexpected level: {} expected < {}", level, rank_);
  if (level >= kDeepestList) Refuse("lists nest deeper than the limit of {}", kDeepestList);
  if (level == dims_.size()) dims_.push_back(Shape::kUnknown);

  int64_t size = 0;
  for (auto item : list) {
    ++size;
    // Nearly all the time goes here.
    double number = 0;
    if (dtype_ == DType::kFloat32 && level + 1 == rank_ && item.get(number) == simdjson::SUCCESS) {
      Append(static_cast<float>(number));
      continue;
    }
    json::Value value = json::Checked(item);
    Read(value, level + 1);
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
    case kFloat32: return ReadFloat<float>(value);
    case kFloat64: return ReadFloat<double>(value);
    case kFloat16: return ReadFloat<Half>(value);
    case kBFloat16: return ReadFloat<BFloat16>(value);
    case kInt8: return ReadInteger<int8_t>(value);
    case kInt16: return ReadInteger<int16_t>(value);
    case kInt32: return ReadInteger<int32_t>(value);
    case kInt64: return ReadInteger<int64_t>(value);
    case kUInt8: return ReadInteger<uint8_t>(value);
    case kUInt16: return ReadInteger<uint16_t>(value);
    case kUInt32: return ReadInteger<uint32_t>(value);
    case kUInt64: return ReadInteger<uint64_t>(value);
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
void TensorBuilder::ReadFloat(json::Value& value) {
  const std::optional<double> number = json::ReadNumber(value);
  if (!number) RefuseType(value);
  Append(static_cast<T>(*number));
}

template <class T>
void TensorBuilder::ReadInteger(json::Value& value) {
  std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t> number = 0;
  if (value.get(number) != simdjson::SUCCESS) RefuseType(value);
  if (!std::in_range<T>(number)) {
    Refuse("JSON Value: {} Type: Number is not of expected type: {}", number, NameOf(dtype_));
  }
  Append(static_cast<T>(number));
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
