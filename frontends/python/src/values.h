// Tensors, shapes and attributes, to and from Python's values. Everything here needs the GIL.
#pragma once

#include <nanobind/nanobind.h>
#include <opdock/signature.h>

namespace nb = nanobind;

namespace opdock::python {

// Such as Import("opdock._records", "Config").
nb::object Import(const char* module, const char* name);
// Makes one of the data classes of opdock._records, from its fields in order.
template <class... Fields>
nb::object Record(const char* name, const Fields&... fields) {
  return Import("opdock._records", name)(fields...);
}
[[noreturn]] void RefuseType(nb::handle value, const std::string& wanted);
// Whether it is a list or a tuple.
bool IsSequence(nb::handle value);

// Shares the memory of a dense array that has the dtype, and converts anything else. kNone takes
// the value's own dtype. The array is let go by the first RunDeferred after the tensor's end.
Tensor ToTensor(nb::handle value, DType dtype);
// A NumPy array, which takes over the tensor's memory unless something else shares that.
nb::object FromTensor(Tensor tensor);

DType ToDType(nb::handle value);
// None for kNone.
nb::object FromDType(DType dtype);
Shape ToShape(nb::handle value);
nb::object FromShape(const Shape& shape);

// From str or bytes.
std::string ToBytes(nb::handle value);
// Bytes that are not UTF-8 are escaped.
nb::str FromText(std::string_view text);
// From str, bytes or os.PathLike.
std::string ToPath(nb::handle value);
nb::object FromPath(const std::string& path);

// From a mapping. Where the signature does not give an attribute's kind, its value decides.
Attrs ToAttrs(nb::handle values, const Signature& signature = {});
nb::object FromAttr(const AttrValue& value);
nb::dict FromAttrs(const Attrs& attrs);

}  // namespace opdock::python
