// Attributes, and the shapes and tensors in them, to and from their messages.

#include <google/protobuf/io/coded_stream.h>
#include <opdock/plugin/narrow.hpp>

#include <utility>

#include "base/errors.h"
#include "formats/proto.h"
#include "memory/tensor_access.h"

namespace opdock::internal {
namespace {

proto::DataType TypeToProto(DType dtype) { return static_cast<proto::DataType>(dtype); }

Shape ShapeFromProto(const proto::Shape& shape) {
  if (shape.unknown_rank()) return Shape::Unknown();
  std::vector<int64_t> dims;
  for (const proto::Shape::Dim& dim : shape.dim()) dims.push_back(dim.size());
  return dims;
}

proto::Shape ShapeToProto(const Shape& shape) {
  proto::Shape result;
  result.set_unknown_rank(!shape.has_rank());
  for (const int64_t size : shape.dims()) result.add_dim()->set_size(size);
  return result;
}

// Fills a tensor from a typed list, in which an element takes `width` values.
template <class Stored, class List>
void Fill(Tensor& tensor, const List& list, int width = 1) {
  auto* elements = static_cast<Stored*>(TensorAccess::Raw(tensor)->data);
  const int64_t total = tensor.size() * width;
  const int64_t given = std::min<int64_t>(list.size() / width * width, total);
  for (int i = 0; i < given; ++i) elements[i] = static_cast<Stored>(list[i]);
  // A short list repeats its last element, and an empty one means zeros.
  for (int64_t i = given; i < total; ++i) elements[i] = given > 0 ? elements[i - width] : Stored();
}

void FillFromList(Tensor& tensor, const proto::Tensor& source) {
  using enum DType;
  switch (tensor.dtype()) {
    case kFloat32: return Fill<float>(tensor, source.float_val());
    case kFloat64: return Fill<double>(tensor, source.double_val());
    case kFloat16:
    case kBFloat16: return Fill<uint16_t>(tensor, source.half_val());
    case kInt64: return Fill<int64_t>(tensor, source.int64_val());
    case kUInt32: return Fill<uint32_t>(tensor, source.uint32_val());
    case kUInt64: return Fill<uint64_t>(tensor, source.uint64_val());
    case kBool: return Fill<bool>(tensor, source.bool_val());
    case kComplex64: return Fill<float>(tensor, source.scomplex_val(), 2);
    case kComplex128: return Fill<double>(tensor, source.dcomplex_val(), 2);
    case kString: Fill<String>(tensor, source.string_val()); return TensorAccess::Seal(tensor);
    case kResource:
    case kVariant: return;
    default: break;
  }
  if (od::IsFloat8(static_cast<od_dtype>(tensor.dtype())))
    return Fill<char>(tensor, source.float8_val());
  // The remaining integer types share one list.
  if (SizeOf(tensor.dtype()) == 1) return Fill<uint8_t>(tensor, source.int_val());
  if (SizeOf(tensor.dtype()) == 2) return Fill<uint16_t>(tensor, source.int_val());
  Fill<int32_t>(tensor, source.int_val());
}

// Packed strings are all their lengths as varints, and then all their bytes.
void FillPackedStrings(Tensor& tensor, std::string_view content) {
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(content.data()),
                                               static_cast<int>(content.size()));
  const std::span strings(static_cast<od_string*>(TensorAccess::Raw(tensor)->data), tensor.size());
  for (od_string& string : strings) {
    Require(input.ReadVarint64(&string.size), "a string tensor's content is cut short");
  }
  content.remove_prefix(input.CurrentPosition());
  for (od_string& string : strings) {
    Require(string.size <= content.size(), "a string tensor's content is cut short");
    string.data = content.data();
    content.remove_prefix(string.size);
  }
  TensorAccess::Seal(tensor);
}

Tensor TensorFromProto(const proto::Tensor& source, const Budget& budget) {
  const DType dtype = TypeFromProto(source.dtype());
  const Shape shape = ShapeFromProto(source.tensor_shape());
  const std::string& content = source.tensor_content();
  if (!content.empty() && !HasPointees(dtype) && SizeOf(dtype) != 0) {
    Require(content.size() % SizeOf(dtype) == 0 &&
                std::cmp_equal(content.size() / SizeOf(dtype), ElementCount(shape.dims())),
            "{} bytes are not the content of a {}{} tensor", content.size(), NameOf(dtype),
            shape.ToString());
  }
  Require(shape.has_rank(), "a tensor's shape must be known");
  Tensor tensor = TensorAccess::New(dtype, shape.dims(), budget);
  auto* bytes = static_cast<char*>(TensorAccess::Raw(tensor)->data);
  if (content.empty()) {
    FillFromList(tensor, source);
  } else if (dtype == DType::kString) {
    FillPackedStrings(tensor, content);
  } else if (dtype == DType::kBool) {
    std::ranges::transform(content, bytes, [](char byte) { return static_cast<char>(byte != 0); });
  } else if (!HasPointees(dtype)) {
    std::ranges::copy(content, bytes);
  }
  return tensor;
}

double BytesOf(const proto::Tensor& tensor) {
  auto bytes = static_cast<double>(SizeOf(TypeFromProto(tensor.dtype())));
  double count = 1;
  for (const proto::Shape::Dim& dim : tensor.tensor_shape().dim())
    count = std::clamp(count * static_cast<double>(dim.size()), 0.0, 1e30);
  if (const auto& strings = tensor.string_val(); !strings.empty() && strings.size() < count)
    bytes += static_cast<double>(strings.rbegin()->size());
  return count * bytes;
}

double BytesOf(const proto::FunctionRef& function) {
  double bytes = 0;
  for (const auto& [name, attr] : function.attr()) bytes += TensorBytesIn(attr);
  return bytes;
}

proto::Tensor TensorToProto(const Tensor& tensor) {
  proto::Tensor result;
  result.set_dtype(TypeToProto(tensor.dtype()));
  *result.mutable_tensor_shape() = ShapeToProto(tensor.shape());
  if (tensor.dtype() == DType::kString) {
    for (const std::string_view text : tensor.values<String>()) {
      result.add_string_val(text.data(), text.size());
    }
  } else if (!HasPointees(tensor.dtype())) {
    result.set_tensor_content(tensor.bytes().data(), tensor.bytes().size());
  }
  return result;
}

proto::FunctionRef FunctionToProto(const FunctionRef& function) {
  proto::FunctionRef result;
  result.set_name(function.name);
  for (const auto& [name, value] : function.attrs) (*result.mutable_attr())[name] = ToProto(value);
  return result;
}

template <class List, class Convert>
auto Map(const List& list, const Convert& convert) {
  std::vector<decltype(convert(list[0]))> values;
  values.reserve(list.size());
  for (const auto& item : list) values.push_back(convert(item));
  return values;
}

AttrValue ListFromProto(const proto::Attr::List& list, const Budget& budget) {
  if (list.s_size() > 0) return std::vector<std::string>(list.s().begin(), list.s().end());
  if (list.f_size() > 0) return std::vector<float>(list.f().begin(), list.f().end());
  if (list.b_size() > 0) return std::vector<bool>(list.b().begin(), list.b().end());
  if (list.type_size() > 0) return Map(list.type(), TypeFromProto);
  if (list.shape_size() > 0) return Map(list.shape(), ShapeFromProto);
  if (list.tensor_size() > 0) {
    return Map(list.tensor(), [&](const auto& item) { return TensorFromProto(item, budget); });
  }
  return std::vector<int64_t>(list.i().begin(), list.i().end());
}

// Of any attribute but a placeholder or functions.
AttrValue PlainFromProto(const proto::Attr& attr, const Budget& budget) {
  switch (attr.value_case()) {
    case proto::Attr::kS: return attr.s();
    case proto::Attr::kI: return attr.i();
    case proto::Attr::kF: return attr.f();
    case proto::Attr::kB: return attr.b();
    case proto::Attr::kType: return TypeFromProto(attr.type());
    case proto::Attr::kShape: return ShapeFromProto(attr.shape());
    case proto::Attr::kTensor: return TensorFromProto(attr.tensor(), budget);
    // Old writers left an empty list out altogether.
    default: return ListFromProto(attr.list(), budget);
  }
}

AttrDefinition FunctionsFromProto(const std::string& name, const proto::Attr& attr,
                                  const Budget& budget) {
  AttrDefinition::Functions functions{.is_list = attr.has_list()};
  bool is_plain = true;
  const auto add = [&](const proto::FunctionRef& source) {
    functions.templates.push_back({source.name(), FromProto(source.attr(), budget)});
    for (const AttrDefinition& inner : functions.templates.back().attrs) {
      is_plain &= std::holds_alternative<AttrValue>(inner.value);
    }
  };
  if (attr.has_func()) add(attr.func());
  for (const proto::FunctionRef& source : attr.list().func()) add(source);
  AttrDefinition definition{name, std::move(functions)};
  if (is_plain) definition.value = definition.Evaluate();
  return definition;
}

proto::Attr FunctionsToProto(const AttrDefinition::Functions& functions) {
  proto::Attr attr;
  for (const FunctionTemplate& source : functions.templates) {
    proto::FunctionRef& out =
        functions.is_list ? *attr.mutable_list()->add_func() : *attr.mutable_func();
    out.set_name(source.name);
    ToProto(source.attrs, *out.mutable_attr());
  }
  return attr;
}

proto::Attr::List ListToProto(const AttrValue& value) {
  proto::Attr::List list;
  for (const int64_t item : value.ints()) list.add_i(item);
  for (const float item : value.floats()) list.add_f(item);
  for (const uint8_t item : value.bools()) list.add_b(item != 0);
  for (const std::string& item : value.strings()) list.add_s(item);
  for (const DType item : value.types()) list.add_type(TypeToProto(item));
  for (const Shape& item : value.shapes()) *list.add_shape() = ShapeToProto(item);
  for (const Tensor& item : value.tensors()) *list.add_tensor() = TensorToProto(item);
  for (const FunctionRef& item : value.functions()) *list.add_func() = FunctionToProto(item);
  return list;
}

}  // namespace

DType TypeFromProto(int type) {
  constexpr int kRefOffset = 100;
  return DType{type > kRefOffset ? type - kRefOffset : type};
}

AttrDefinition FromProto(const std::string& name, const proto::Attr& attr, const Budget& budget) {
  if (attr.value_case() == proto::Attr::kPlaceholder) {
    return {name, AttrDefinition::Placeholder{attr.placeholder()}};
  }
  try {
    if (attr.has_func() || attr.list().func_size() > 0)
      return FunctionsFromProto(name, attr, budget);
    return {name, PlainFromProto(attr, budget)};
  } catch (const Error& error) {
    if (error.code() == Code::kResourceExhausted) throw;  // that is no fault of the attribute
    return {name, AttrDefinition::Unreadable{error, Serialize(attr)}};
  }
}

std::vector<AttrDefinition> FromProto(const google::protobuf::Map<std::string, proto::Attr>& attrs,
                                      const Budget& budget) {
  std::vector<AttrDefinition> definitions;
  definitions.reserve(attrs.size());
  for (const auto& [name, attr] : attrs) definitions.push_back(FromProto(name, attr, budget));
  std::ranges::sort(definitions, {}, &AttrDefinition::name);
  return definitions;
}

AttrValue ValueFromProto(const proto::Attr& attr, const Budget& budget) {
  return FromProto("", attr, budget).Evaluate();
}

double TensorBytesIn(const proto::Attr& attr) {
  double bytes = 0;
  if (attr.has_tensor()) bytes += BytesOf(attr.tensor());
  if (attr.has_func()) bytes += BytesOf(attr.func());
  for (const proto::Tensor& tensor : attr.list().tensor()) bytes += BytesOf(tensor);
  for (const proto::FunctionRef& function : attr.list().func()) bytes += BytesOf(function);
  return bytes;
}

proto::Attr ToProto(const AttrValue& value) {
  proto::Attr attr;
  if (value.is_list()) {
    *attr.mutable_list() = ListToProto(value);
    return attr;
  }
  switch (value.kind()) {
    case AttrKind::kInt: attr.set_i(value.ints()[0]); break;
    case AttrKind::kFloat: attr.set_f(value.floats()[0]); break;
    case AttrKind::kBool: attr.set_b(value.bools()[0] != 0); break;
    case AttrKind::kString: attr.set_s(value.strings()[0]); break;
    case AttrKind::kType: attr.set_type(TypeToProto(value.types()[0])); break;
    case AttrKind::kShape: *attr.mutable_shape() = ShapeToProto(value.shapes()[0]); break;
    case AttrKind::kTensor: *attr.mutable_tensor() = TensorToProto(value.tensors()[0]); break;
    case AttrKind::kFunction: *attr.mutable_func() = FunctionToProto(value.functions()[0]); break;
  }
  return attr;
}

void ToProto(std::span<const AttrDefinition> attrs,
             google::protobuf::Map<std::string, proto::Attr>& out) {
  for (const auto& [name, value] : attrs) {
    if (const auto* plain = std::get_if<AttrValue>(&value)) {
      out[name] = ToProto(*plain);
    } else if (const auto* placeholder = std::get_if<AttrDefinition::Placeholder>(&value)) {
      out[name].set_placeholder(placeholder->attr);
    } else if (const auto* functions = std::get_if<AttrDefinition::Functions>(&value)) {
      out[name] = FunctionsToProto(*functions);
    } else {
      out[name].ParseFromString(std::get<AttrDefinition::Unreadable>(value).bytes);
    }
  }
}

}  // namespace opdock::internal
