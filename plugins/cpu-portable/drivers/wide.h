// Lets a kernel that is written for float serve the 16-bit floats too: it reads widened copies, and
// its results are rounded once. Other dtypes pass through without a copy.
#pragma once

#include "drivers/basics.h"

namespace portable {

inline constexpr od::Types<float, double> kWideFloats;

constexpr od_dtype WideDType(od_dtype dtype) {
  return dtype == OD_FLOAT16 || dtype == OD_BFLOAT16 ? OD_FLOAT32 : dtype;
}

// Whether both dtypes are of numbers or bools.
bool CanConvert(od_dtype from, od_dtype to);
// Converts between two such dtypes, as Cast does.
void Convert(od::Call& call, od_dtype from, const void* source, od_dtype to, void* target,
             int64_t count);

// The elements of `tensor` in its wide dtype, which is T.
template <class T = std::byte>
const T* Widen(od::Call& call, od::Tensor tensor) {
  if (WideDType(tensor.dtype()) == tensor.dtype()) return Elements<T>(tensor);
  void* copy = call.Scratch<float>(tensor.size()).data();
  Convert(call, tensor.dtype(), tensor.bytes(), OD_FLOAT32, copy, tensor.size());
  return static_cast<const T*>(copy);
}

// Room to compute `tensor` in its wide dtype. Finish rounds the result into the tensor.
class WideResult {
 public:
  WideResult(od::Call& call, od::MutableTensor tensor)
      : call_(call), tensor_(tensor), data_(tensor.mutable_bytes()) {
    if (is_narrow()) data_ = call.Scratch<float>(tensor.size()).data();
  }

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(data_);
  }
  void Zero() const {
    ZeroBytes(call_, data_, tensor_.size() * od::SizeOf(WideDType(tensor_.dtype())));
  }
  void Finish() const {
    if (!is_narrow()) return;
    Convert(call_, OD_FLOAT32, data_, tensor_.dtype(), tensor_.mutable_bytes(), tensor_.size());
  }

 private:
  bool is_narrow() const { return WideDType(tensor_.dtype()) != tensor_.dtype(); }

  od::Call& call_;
  od::MutableTensor tensor_;
  void* data_;
};

}  // namespace portable
