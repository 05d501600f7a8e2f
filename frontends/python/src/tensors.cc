// Arrays in and out, by the buffer protocol and DLPack.
#include <nanobind/ndarray.h>
#include <opdock/plugin/narrow.hpp>

#include "interpreter.h"
#include "values.h"

namespace opdock::python {
namespace {

using DenseArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using DlCode = nb::dlpack::dtype_code;

// As DLPack describes it. Quantized integers are the plain ones that store them.
nb::dlpack::dtype Describe(DType dtype) {
  const auto as = [&](DlCode code) {
    return nb::dlpack::dtype{static_cast<uint8_t>(code), static_cast<uint8_t>(SizeOf(dtype) * 8),
                             1};
  };
  switch (dtype) {
    using enum DType;
    case kFloat16:
    case kFloat32:
    case kFloat64: return as(DlCode::Float);
    case kBFloat16: return as(DlCode::Bfloat);
    case kComplex64:
    case kComplex128: return as(DlCode::Complex);
    case kBool: return as(DlCode::Bool);
    case kInt8:
    case kInt16:
    case kInt32:
    case kInt64:
    case kQInt8:
    case kQInt16:
    case kQInt32: return as(DlCode::Int);
    case kUInt8:
    case kUInt16:
    case kUInt32:
    case kUInt64:
    case kQUInt8:
    case kQUInt16: return as(DlCode::UInt);
    default:
      throw Error(Code::kUnimplemented,
                  "a tensor of dtype " + std::string(NameOf(dtype)) + " has no form in Python");
  }
}

// Holds nothing if the value cannot serve as it is.
Tensor Borrow(nb::handle value, DType dtype) {
  const nb::dlpack::dtype wanted = Describe(dtype);
  DenseArray array;
  if (!nb::try_cast(value, array, /*convert=*/false) || !array.is_valid() ||
      array.dtype() != wanted) {
    return {};
  }
  const size_t alignment = SizeOf(dtype) / (wanted.code == uint8_t(DlCode::Complex) ? 2 : 1);
  const void* data = array.data();
  if (reinterpret_cast<uintptr_t>(data) % alignment != 0) return {};
  const Shape shape(std::span(array.shape_ptr(), array.ndim()));
  const std::shared_ptr<DenseArray> owner(new DenseArray(std::move(array)),
                                          [](DenseArray* held) { Defer([held] { delete held; }); });
  return Tensor::Borrow(dtype, shape, data, owner);
}

nb::object Convert(nb::handle value, DType dtype) {
  const nb::object convert = Import("opdock._arrays", "convert");
  const nb::tuple arguments = nb::make_tuple(value, dtype);
  PyObject* array = nullptr;
  CallOrPark([&] { array = PyObject_CallObject(convert.ptr(), arguments.ptr()); });
  if (array == nullptr) throw nb::python_error();
  return nb::steal(array);
}

template <class To, class From>
Tensor Cast(const Tensor& tensor) {
  Tensor result(kDType<To>, tensor.shape());
  std::ranges::transform(tensor.values<From>(), result.mutable_values<To>().begin(),
                         [](From x) { return static_cast<To>(x); });
  return result;
}

// NumPy lacks the 8-bit floats and the 4-bit integers, so Python has them in these dtypes.
DType StandInFor(DType dtype) {
  if (dtype == DType::kInt4) return DType::kInt8;
  if (dtype == DType::kUInt4) return DType::kUInt8;
  if (dtype == DType::kBFloat16 || od::IsFloat8(static_cast<od_dtype>(dtype)))
    return DType::kFloat32;
  return dtype;
}

Tensor FromStandIn(const Tensor& tensor, DType dtype) {
  if (dtype == tensor.dtype()) return tensor;
  if (dtype == DType::kBFloat16) return Cast<BFloat16, float>(tensor);
  Tensor result(dtype, tensor.shape());
  const std::span<std::byte> elements = result.mutable_bytes();
  for (size_t i = 0; i < elements.size(); ++i) {
    const double value = tensor.dtype() == DType::kFloat32
                             ? double{tensor.values<float>()[i]}
                             : std::to_integer<int>(tensor.bytes()[i]);
    elements[i] = std::byte{od::Narrow(static_cast<od_dtype>(dtype), value)};
  }
  return result;
}

Tensor ToStandIn(const Tensor& tensor) {
  if (tensor.dtype() == DType::kBFloat16) return Cast<float, BFloat16>(tensor);
  Tensor wide(DType::kFloat32, tensor.shape());
  std::ranges::transform(tensor.bytes(), wide.mutable_values<float>().begin(), [&](std::byte bits) {
    return od::Widen(static_cast<od_dtype>(tensor.dtype()), std::to_integer<uint8_t>(bits));
  });
  if (tensor.dtype() == DType::kInt4) return Cast<int8_t, float>(wide);
  if (tensor.dtype() == DType::kUInt4) return Cast<uint8_t, float>(wide);
  return wide;
}

Tensor ToStrings(nb::handle array) {
  std::vector<std::string> items;
  const nb::object flat = array.attr("flat");
  for (const nb::handle item : flat) items.push_back(ToBytes(item));
  return Tensor::Strings(ToShape(array.attr("shape")), items);
}

nb::object FromStrings(const Tensor& tensor) {
  nb::list items;
  for (const std::string_view item : tensor.values<String>()) {
    items.append(nb::bytes(item.data(), item.size()));
  }
  return Import("numpy", "array")(items, "object").attr("reshape")(FromShape(tensor.shape()));
}

}  // namespace

Tensor ToTensor(nb::handle value, DType dtype) {
  if (dtype == DType::kNone) dtype = ToDType(Import("opdock._arrays", "dtype_of")(value));
  if (dtype != DType::kString && !od::IsNarrow(static_cast<od_dtype>(dtype))) {
    if (Tensor tensor = Borrow(value, dtype)) return tensor;
  }
  const nb::object array = Convert(value, dtype);
  if (dtype == DType::kString) return ToStrings(array);
  const Tensor tensor = Borrow(array, StandInFor(dtype));
  if (!tensor) RefuseType(value, "an array");
  return FromStandIn(tensor, dtype);
}

nb::object FromTensor(Tensor tensor) {
  if (tensor.dtype() == DType::kString) return FromStrings(tensor);
  if (StandInFor(tensor.dtype()) != tensor.dtype()) tensor = ToStandIn(tensor);
  const nb::dlpack::dtype dtype = Describe(tensor.dtype());
  void* data = tensor.mutable_bytes().data();
  const auto* held = new Tensor(std::move(tensor));
  const nb::capsule owner(held, [](void* done) noexcept { delete static_cast<Tensor*>(done); });
  const auto* dims = reinterpret_cast<const size_t*>(held->dims().data());
  return nb::ndarray<nb::numpy, nb::device::cpu>(data, held->rank(), dims, owner, nullptr, dtype)
      .cast(nb::rv_policy::reference);
}

}  // namespace opdock::python
