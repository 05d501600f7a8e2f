// From a tensor's dtype to the C++ type of its elements.
#pragma once

#include <fmt/core.h>
#include <opdock/tensor.h>

namespace opdock::io {

template <class T>
const T* ElementsOf(const Tensor& tensor) {
  return reinterpret_cast<const T*>(tensor.bytes().data());
}

// Calls `visit` with a pointer to the elements. Quantized numbers count as plain integers.
template <class Visitor>
auto VisitElements(const Tensor& tensor, const Visitor& visit) {
  using enum DType;
  switch (tensor.dtype()) {
    case kFloat32: return visit(ElementsOf<float>(tensor));
    case kFloat64: return visit(ElementsOf<double>(tensor));
    case kFloat16: return visit(ElementsOf<Half>(tensor));
    case kBFloat16: return visit(ElementsOf<BFloat16>(tensor));
    case kInt8:
    case kQInt8: return visit(ElementsOf<int8_t>(tensor));
    case kInt16:
    case kQInt16: return visit(ElementsOf<int16_t>(tensor));
    case kInt32:
    case kQInt32: return visit(ElementsOf<int32_t>(tensor));
    case kInt64: return visit(ElementsOf<int64_t>(tensor));
    case kBool:
    case kUInt8:
    case kQUInt8: return visit(ElementsOf<uint8_t>(tensor));
    case kUInt16:
    case kQUInt16: return visit(ElementsOf<uint16_t>(tensor));
    case kUInt32: return visit(ElementsOf<uint32_t>(tensor));
    case kUInt64: return visit(ElementsOf<uint64_t>(tensor));
    case kComplex64: return visit(ElementsOf<std::complex<float>>(tensor));
    case kComplex128: return visit(ElementsOf<std::complex<double>>(tensor));
    case kString: return visit(ElementsOf<String>(tensor));
    default:
      throw Error(Code::kUnimplemented, fmt::format("{} has no values", NameOf(tensor.dtype())));
  }
}

}  // namespace opdock::io
