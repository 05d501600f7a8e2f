#include "drivers/pieces.h"

#include "drivers/rows.h"

namespace portable {

void RequireLengths(od::Tensor value, od::In<int64_t> lengths) {
  RequireMinRank(value, 1, "the tensor");
  lengths.RequireRank(1, "lengths");
  int64_t total = 0;
  for (const int64_t length : lengths) {
    od::Require(length >= 0, "the length ", length, " is negative");
    total = CheckedAdd(total, length);
  }
  od::Require(total == value.dim(0), "the lengths add up to ", total, ", but the tensor has shape ",
              value.dims());
}

void CopyElement(const std::optional<od::Tensor>& element, od::MutableTensor stacked, int64_t row) {
  const int64_t width = RowBytes(stacked);
  std::byte* target = stacked.mutable_bytes() + row * width;
  if (element) {
    RequireDims(*element, stacked.dims().subspan(1), "each element");
    std::copy_n(element->bytes(), width, target);
  } else {
    std::fill_n(target, width, std::byte{});
  }
}

Piece Piece::Of(od::Dims dims, const std::byte* elements, PartialShape& row) {
  od::Require(!dims.empty(), "scalars cannot be concatenated; stack them instead");
  Refine(row, dims.subspan(1), "an element with rows of shape");
  return {dims[0], elements};
}

void OutputPieces(od::Call& call, std::span<const Piece> pieces, const PartialShape& row) {
  if (!row || std::ranges::count(*row, od::kUnknown) > 0) {
    od::Fail(OD_INVALID_ARGUMENT,
             "no element is set, so the element shape must give every size but the first");
  }
  const od::Out<int64_t> lengths = call.Output<int64_t>(1, Sizes(pieces.size()));
  int64_t total = 0;
  for (size_t i = 0; i < pieces.size(); ++i) {
    od::Require(pieces[i].rows >= 0, "element ", i, " is not set, and its length is not known");
    lengths[i] = pieces[i].rows;
    total = CheckedAdd(total, pieces[i].rows);
  }
  const od::MutableTensor joined = call.Output(0, JoinDims(Sizes(total), *row));
  std::byte* next = joined.mutable_bytes();
  for (const Piece& piece : pieces) {
    const int64_t bytes = piece.rows * RowBytes(joined);
    next = piece.elements != nullptr ? std::copy_n(piece.elements, bytes, next)
                                     : std::fill_n(next, bytes, std::byte{});
  }
}

}  // namespace portable
