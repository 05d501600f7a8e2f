#include "drivers/tensor_proto.h"

#include "drivers/example_wire.h"

namespace portable {
namespace {

// The numbers of fields: in a tensor, in its shape, and in an axis of that.
constexpr uint64_t kDType = 1;
constexpr uint64_t kShape = 2;
constexpr uint64_t kContent = 4;
constexpr uint64_t kStrings = 8;
constexpr uint64_t kAxis = 2;
constexpr uint64_t kSize = 1;

constexpr size_t kMaxRank = 254;

// The field that lists the elements of a dtype, if there is no content.
struct ValueField {
  uint64_t number;
  bool has_varints;
};

ValueField ValueFieldOf(od_dtype dtype) {
  switch (dtype) {
    case OD_FLOAT32: return {5, false};
    case OD_FLOAT64: return {6, false};
    case OD_STRING: return {kStrings, false};
    case OD_COMPLEX64: return {9, false};
    case OD_INT64: return {10, true};
    case OD_BOOL: return {11, true};
    case OD_COMPLEX128: return {12, false};
    case OD_FLOAT16:
    case OD_BFLOAT16: return {13, true};
    case OD_UINT32: return {16, true};
    case OD_UINT64: return {17, true};
    default:
      return dtype > OD_UINT64 && dtype < OD_INT4 ? ValueField{18, false} : ValueField{7, true};
  }
}

void RequirePlain(od_dtype dtype) {
  od::Require(dtype != OD_VARIANT && dtype != OD_RESOURCE, "tensors of ", od::NameOf(dtype),
              " have no serialized form");
}

uint64_t VarintSize(uint64_t value) { return (std::bit_width(value | 1U) + 6) / 7; }

void AppendShape(Chars& text, od::Dims dims) {
  const auto axis_bytes = [](int64_t size) { return size > 0 ? 1 + VarintSize(size) : 0; };
  uint64_t bytes = 0;
  for (const int64_t size : dims) bytes += 2 + axis_bytes(size);
  AppendHead(text, kShape, bytes);
  for (const int64_t size : dims) {
    AppendHead(text, kAxis, axis_bytes(size));
    if (size > 0) AppendNumber(text, kSize, size);
  }
}

uint64_t NumberOf(const Fields& field) {
  std::string_view bytes = field.bytes();
  return Fields::TakeVarint(bytes);
}

}  // namespace

void AppendTensorProto(Chars& text, od::Tensor tensor, StringForm form) {
  RequirePlain(tensor.dtype());
  AppendNumber(text, kDType, tensor.dtype());
  AppendShape(text, tensor.dims());
  if (tensor.size() == 0) return;
  if (tensor.dtype() != OD_STRING) {
    AppendHead(text, kContent, tensor.byte_size());
    text.append(Elements<char>(tensor), tensor.byte_size());
    return;
  }
  const Strings strings(tensor);
  if (form == StringForm::kPacked) {
    uint64_t bytes = 0;
    for (const std::string_view string : strings)
      bytes += VarintSize(string.size()) + string.size();
    AppendHead(text, kContent, bytes);
    for (const std::string_view string : strings) AppendVarint(text, string.size());
  }
  for (const std::string_view string : strings) {
    if (form == StringForm::kFields) AppendHead(text, kStrings, string.size());
    text += string;
  }
}

TensorProto::TensorProto(std::string_view message, od_dtype dtype) : message_(message) {
  RequirePlain(dtype);
  uint64_t stored = OD_NO_DTYPE;
  for (Fields field(message); field.Next();) {
    if (field.number() == kDType) stored = NumberOf(field);
    if (field.number() == kContent) content_ = field.bytes();
    if (field.number() != kShape) continue;
    for (Fields axis(field.bytes()); axis.Next();) {
      Fields::Check(axis.number() == kAxis && dims_.size() < kMaxRank);
      dims_.push_back(0);
      for (Fields part(axis.bytes()); part.Next();) {
        if (part.number() == kSize) dims_.back() = static_cast<int64_t>(NumberOf(part));
      }
      Fields::Check(dims_.back() >= 0);
    }
  }
  Fields::Check(stored > OD_NO_DTYPE && stored <= OD_UINT4);
  od::Require(stored == static_cast<uint64_t>(dtype), "the serialized tensor is of ",
              od::NameOf(static_cast<od_dtype>(stored)), ", not of ", od::NameOf(dtype));
}

void TensorProto::CopyTo(od::Call& call, od::MutableTensor target) const {
  if (target.size() == 0) return;
  const int64_t size = ElementSize(target);
  std::byte* elements = target.mutable_bytes();
  ZeroBytes(call, elements, target.size() * size);
  if (!content_.empty()) {
    CopyContent(target);
  } else if (const int64_t count = CopyValues(target); count > 0) {
    // The last element stands for all that are left out.
    Repeat(elements + (count - 1) * size, size, elements + count * size, target.size() - count);
  }
  if (target.dtype() != OD_BOOL) return;
  for (std::byte& flag : std::span(elements, target.size())) flag = std::min(flag, std::byte{1});
}

void TensorProto::CopyContent(od::MutableTensor target) const {
  if (target.dtype() != OD_STRING) {
    Fields::Check(content_.size() == target.byte_size());
    std::ranges::copy(content_, MutableElements<char>(target));
    return;
  }
  std::string_view lengths = content_;
  std::string_view bytes = content_;
  for (int64_t i = 0; i < target.size(); ++i) Fields::TakeVarint(bytes);
  for (od::String& string : od::Out<od::String>(target)) {
    const uint64_t length = Fields::TakeVarint(lengths);
    Fields::Check(length <= bytes.size());
    string = bytes.substr(0, length);
    bytes.remove_prefix(length);
  }
  Fields::Check(bytes.empty());
}

int64_t TensorProto::CopyValues(od::MutableTensor target) const {
  const ValueField values = ValueFieldOf(target.dtype());
  std::byte* next = target.mutable_bytes();
  const std::byte* const end = next + target.byte_size();
  const auto put = [&](const void* source, int64_t bytes) {
    next = std::copy_n(static_cast<const std::byte*>(source), std::min(bytes, end - next), next);
  };
  for (Fields field(message_); field.Next();) {
    if (field.number() != values.number) continue;
    std::string_view bytes = field.bytes();
    if (target.dtype() == OD_STRING) {
      const od::String string(bytes);
      put(&string, sizeof string);
    } else if (!values.has_varints) {
      put(bytes.data(), std::ssize(bytes));
    }
    while (values.has_varints && !bytes.empty()) {
      static_assert(std::endian::native == std::endian::little);
      const uint64_t number = Fields::TakeVarint(bytes);
      put(&number, ElementSize(target));
    }
  }
  return (next - target.bytes()) / ElementSize(target);
}

}  // namespace portable
