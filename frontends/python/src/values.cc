#include "values.h"

#include <nanobind/stl/string.h>

namespace opdock::python {
namespace {

template <class T>
T ToNumber(nb::handle value) {
  T number{};
  if (nb::try_cast(value, number)) return number;
  RefuseType(value, std::is_same_v<T, bool> ? "a bool"
                    : std::is_integral_v<T> ? "an int"
                                            : "a float");
}

FunctionRef ToFunction(nb::handle value) {
  if (nb::isinstance<nb::str>(value)) return {ToBytes(value)};
  if (!nb::isinstance(value, Import("opdock._records", "FunctionRef"))) {
    RefuseType(value, "a FunctionRef or the name of a function");
  }
  return {ToBytes(value.attr("name")), ToAttrs(value.attr("attrs"))};
}

template <class Convert>
AttrValue OneOrList(nb::handle value, bool is_list, Convert convert) {
  if (!is_list) return convert(value);
  if (nb::isinstance<nb::str>(value) || !nb::isinstance<nb::iterable>(value)) {
    RefuseType(value, "a list");
  }
  std::vector<decltype(convert(value))> items;
  for (const nb::handle item : value) items.push_back(convert(item));
  return items;
}

AttrValue ToAttr(nb::handle value, AttrKind kind, bool is_list) {
  switch (kind) {
    case AttrKind::kInt: return OneOrList(value, is_list, ToNumber<int64_t>);
    case AttrKind::kFloat: return OneOrList(value, is_list, ToNumber<float>);
    case AttrKind::kBool: return OneOrList(value, is_list, ToNumber<bool>);
    case AttrKind::kString: return OneOrList(value, is_list, ToBytes);
    case AttrKind::kType: return OneOrList(value, is_list, ToDType);
    case AttrKind::kShape: return OneOrList(value, is_list, ToShape);
    case AttrKind::kFunction: return OneOrList(value, is_list, ToFunction);
    case AttrKind::kTensor: break;
  }
  return OneOrList(value, is_list, [](nb::handle item) { return ToTensor(item, DType::kNone); });
}

AttrKind KindOf(nb::handle value) {
  if (IsSequence(value)) return nb::len(value) == 0 ? AttrKind::kInt : KindOf(value[0]);
  if (nb::isinstance<nb::bool_>(value)) return AttrKind::kBool;
  if (nb::isinstance<DType>(value)) return AttrKind::kType;
  if (nb::isinstance<nb::int_>(value)) return AttrKind::kInt;
  if (nb::isinstance<nb::float_>(value)) return AttrKind::kFloat;
  if (nb::isinstance<nb::str>(value) || nb::isinstance<nb::bytes>(value)) return AttrKind::kString;
  RefuseType(value, "a bool, number, string or DType, or a list of one of them");
}

}  // namespace

nb::object Import(const char* module, const char* name) {
  return nb::module_::import_(module).attr(name);
}

void RefuseType(nb::handle value, const std::string& wanted) {
  throw nb::type_error(("expected " + wanted + ", not " + nb::inst_name(value).c_str()).c_str());
}

bool IsSequence(nb::handle value) {
  return nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value);
}

DType ToDType(nb::handle value) {
  if (nb::isinstance<DType>(value)) return nb::cast<DType>(value);
  return nb::cast<DType>(Import("opdock._arrays", "as_dtype")(value));
}

nb::object FromDType(DType dtype) { return dtype == DType::kNone ? nb::none() : nb::cast(dtype); }

Shape ToShape(nb::handle value) {
  if (value.is_none()) return Shape::Unknown();
  std::vector<int64_t> dims;
  for (const nb::handle dim : value) {
    dims.push_back(dim.is_none() ? Shape::kUnknown : ToNumber<int64_t>(dim));
  }
  return dims;
}

nb::object FromShape(const Shape& shape) {
  if (!shape.has_rank()) return nb::none();
  nb::list dims;
  for (const int64_t dim : shape.dims()) dims.append(dim < 0 ? nb::none() : nb::cast(dim));
  return nb::tuple(dims);
}

std::string ToBytes(nb::handle value) {
  if (nb::bytes bytes; nb::try_cast(value, bytes)) return {bytes.c_str(), bytes.size()};
  if (std::string text; nb::try_cast(value, text)) return text;
  RefuseType(value, "str or bytes");
}

nb::str FromText(std::string_view text) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

std::string ToPath(nb::handle value) { return ToBytes(Import("os", "fsencode")(value)); }

nb::object FromPath(const std::string& path) {
  return Import("os", "fsdecode")(nb::bytes(path.data(), path.size()));
}

Attrs ToAttrs(nb::handle values, const Signature& signature) {
  Attrs attrs;
  if (values.is_none()) return attrs;
  for (const nb::handle key : values) {
    const std::string name = ToBytes(key);
    const nb::object value = values[key];
    const AttrSpec* spec = signature.FindAttr(name);
    try {
      attrs.emplace(name, spec != nullptr ? ToAttr(value, spec->kind, spec->is_list)
                                          : ToAttr(value, KindOf(value), IsSequence(value)));
    } catch (const nb::builtin_exception& error) {
      throw nb::type_error(("attribute '" + name + "': " + error.what()).c_str());
    }
  }
  return attrs;
}

nb::object FromAttr(const AttrValue& value) {
  nb::list items;
  for (const int64_t item : value.ints()) items.append(item);
  for (const float item : value.floats()) items.append(item);
  for (const uint8_t item : value.bools()) items.append(item != 0);
  for (const std::string& item : value.strings()) items.append(FromText(item));
  for (const DType item : value.types()) items.append(FromDType(item));
  for (const Shape& item : value.shapes()) items.append(FromShape(item));
  for (const Tensor& item : value.tensors()) items.append(FromTensor(item));
  for (const FunctionRef& item : value.functions()) {
    items.append(Record("FunctionRef", item.name, FromAttrs(item.attrs)));
  }
  if (value.is_list()) return items;
  return items[0];
}

nb::dict FromAttrs(const Attrs& attrs) {
  nb::dict result;
  for (const auto& [name, value] : attrs) result[FromText(name)] = FromAttr(value);
  return result;
}

}  // namespace opdock::python
