// String tensors as programs lay them out: TF_TStrings, or TensorFlow 1's offsets and lengths.
#pragma once

#include <opdock/tensor.h>
#include <tensorflow/c/tf_tstring.h>

namespace opdock::tf {

// `count` empty strings, in at least `length` bytes. The text that they get is freed with them.
std::shared_ptr<void> AllocateStrings(int64_t count, size_t length);
// A copy of the elements, each with a NUL after it.
std::shared_ptr<void> WriteStrings(const Tensor& strings);
// The strings in `length` bytes of either layout, in the shape of `like`.
Tensor ReadStrings(const Tensor& like, const void* data, size_t length);

}  // namespace opdock::tf
