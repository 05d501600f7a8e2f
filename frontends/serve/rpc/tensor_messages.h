// Tensors to and from their messages.
#pragma once

#include <opdock/tensor.h>

namespace opdock::serve {

namespace wire {
class Tensor;
}

// A list that is too short repeats its last element, so a few bytes may stand for a huge tensor.
// Such a tensor is paid from `spare_bytes`, and refused if they do not suffice.
Tensor ReadTensor(wire::Tensor& message, int64_t& spare_bytes);

void WriteTensor(const Tensor& tensor, bool as_content, wire::Tensor& message);

}  // namespace opdock::serve
