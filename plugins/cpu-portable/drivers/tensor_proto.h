// A tensor as the bytes of TensorFlow's TensorProto message.
#pragma once

#include "drivers/text.h"

namespace portable {

// Strings have two forms: a field for each, or all lengths and then all bytes in one field.
enum class StringForm : uint8_t { kFields, kPacked };

void AppendTensorProto(Chars& text, od::Tensor tensor, StringForm form);

// A message whose dtype and shape have been checked. It points into the bytes.
class TensorProto {
 public:
  TensorProto(std::string_view message, od_dtype dtype);

  od::Dims dims() const { return dims_; }
  // `target` has this dtype and shape.
  void CopyTo(od::Call& call, od::MutableTensor target) const;

 private:
  void CopyContent(od::MutableTensor target) const;
  // From the fields for its dtype. Returns how many elements they hold, up to the target's size.
  int64_t CopyValues(od::MutableTensor target) const;

  std::string_view message_;
  std::string_view content_;
  od::DimVector dims_;
};

}  // namespace portable
