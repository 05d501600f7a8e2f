// Moves elements by their size alone, and so serves every dtype.
#pragma once

#include "common/blocks.h"
#include "drivers/basics.h"

namespace portable {

using common::Layout, common::Within;

// Copies `rows` rows of `width` bytes, which start `*_pitch` bytes apart, on the calling thread.
void CopyRows(int64_t rows, int64_t width, const std::byte* source, int64_t source_pitch,
              std::byte* target, int64_t target_pitch);

// Copies a box of shape `dims` from one array to another.
void CopyBox(od::Call& call, od::Dims dims, int64_t element_size, const void* source,
             const Layout& from, void* target, const Layout& to);

// Outputs a box of `x`, of shape `box`, under the shape `result`.
void OutputBox(od::Call& call, od::Tensor x, const Layout& from, od::Dims box, od::Dims result);

// Axis i of the dense `target` is axis `order[i]` of the dense `source`, whose shape is `dims`.
void Permute(od::Call& call, od::Dims dims, od::Dims order, int64_t element_size,
             const void* source, void* target);

}  // namespace portable
