// Joining tensors along their first axis, and taking them apart again.
#pragma once

#include <opdock/tensor.h>

namespace opdock::serve {

// The parts have one dtype and rank, and at least one element each. Where their other sizes differ,
// each is padded with its own first element. Copies of the first row fill the result up to `rows`.
// Throws RESOURCE_EXHAUSTED rather than make a huge tensor.
Tensor JoinRows(std::span<const Tensor> parts, int64_t rows);

Tensor SliceRows(const Tensor& whole, int64_t first, int64_t count);

}  // namespace opdock::serve
