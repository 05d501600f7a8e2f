// Cutting a tensor into the elements of a list or an array, and joining those again.
#pragma once

#include "drivers/variant.h"

namespace portable {

inline PartialShape ToPartial(const od::Shape& shape) {
  return shape.has_rank() ? PartialShape(od::Dims(shape.dims())) : std::nullopt;
}

// Fails unless `lengths` cuts the first axis of `value` into parts.
void RequireLengths(od::Tensor value, od::In<int64_t> lengths);

// Sets a row of `stacked` to `element`, which must have the row's shape, or else to zeros.
void CopyElement(const std::optional<od::Tensor>& element, od::MutableTensor stacked, int64_t row);

// An element to join with others along the first axis.
struct Piece {
  // Adds what `dims` tells of the other axes to `row`.
  static Piece Of(od::Dims dims, const std::byte* elements, PartialShape& row);

  int64_t rows;
  const std::byte* elements;  // null for zeros
};

// Outputs the pieces joined, and then their lengths.
void OutputPieces(od::Call& call, std::span<const Piece> pieces, const PartialShape& row);

}  // namespace portable
