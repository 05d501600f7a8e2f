// Moving elements from one arrangement to another.
#pragma once

#include "common/blocks.h"
#include "drivers/basics.h"

namespace gpu {

// The largest unit that a kernel moves, of which each of the numbers ORed into `bits` is a
// multiple.
inline size_t WidestUnit(uint64_t bits) { return size_t{1} << std::countr_zero(bits | 16U); }
inline uint64_t BitsOf(const void* address) { return reinterpret_cast<uintptr_t>(address); }

struct View {
  std::byte* first;
  od::DimVector strides;  // in elements
};
inline View ViewOf(od::Tensor tensor, const common::Layout& layout) {
  return {Address(tensor) + layout.first * od::SizeOf(tensor.dtype()), layout.strides};
}

void CopyStrided(const od::Call& call, od_dtype dtype, od::Dims dims, const View& source,
                 const View& target);
// Outputs a box of `x`, without a copy if that is all of it.
void OutputExcerpt(const od::Call& call, od::Tensor x, const common::Excerpt& excerpt);

// Some columns of a whole that has `rows` rows. Without data, it is zeros or is left out.
struct Piece {
  std::byte* data;
  int64_t size;  // in elements
};
// The pieces lie side by side, and make up the whole.
void CopyPieces(const od::Call& call, Direction direction, std::span<const Piece> pieces,
                od::Tensor whole, int64_t rows);

}  // namespace gpu
