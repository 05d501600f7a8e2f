#pragma once

#include <opdock/tensor.h>

namespace opdock::serve {

// Copies the elements. Those of strings are views, whose text is copied too.
inline Tensor TensorOfElements(DType dtype, const Shape& shape,
                               std::span<const std::byte> elements) {
  if (dtype == DType::kString) {
    const auto* strings = reinterpret_cast<const String*>(elements.data());
    return Tensor::Of(shape, std::span(strings, elements.size() / sizeof(String)));
  }
  Tensor tensor(dtype, shape);
  std::copy_n(elements.data(), elements.size(), tensor.mutable_bytes().data());
  return tensor;
}

// With the text of its strings.
inline size_t MemoryOf(const Tensor& tensor) {
  size_t bytes = tensor.bytes().size();
  if (tensor.dtype() != DType::kString) return bytes;
  for (const std::string_view text : tensor.values<String>()) bytes += text.size();
  return bytes;
}

// These point into a session, so they never cross the network.
constexpr bool IsHandle(DType dtype) {
  return dtype == DType::kResource || dtype == DType::kVariant;
}

}  // namespace opdock::serve
