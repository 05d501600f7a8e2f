#include "serve/scheduling/rows.h"

#include <cassert>

#include "serve/core/status.h"
#include "serve/core/tensors.h"

namespace opdock::serve {
namespace {

using Bytes = std::span<const std::byte>;
using Dims = std::span<const int64_t>;

constexpr double kLargestBatchBytes = 1 << 30;

int64_t Product(Dims dims) {
  int64_t product = 1;
  for (const int64_t size : dims) product *= size;
  return product;
}

void Append(Bytes bytes, int64_t copies, std::vector<std::byte>& out) {
  for (int64_t i = 0; i < copies; ++i)
    out.insert(out.end(), bytes.data(), bytes.data() + bytes.size());
}

// Appends a block of the sizes `dims` as one of the sizes `padded`, with `filler` in the gaps.
void AppendPadded(Bytes block, Dims dims, Dims padded, Bytes filler, std::vector<std::byte>& out) {
  if (std::ranges::equal(dims, padded)) return Append(block, 1, out);
  const size_t stride = block.size() / dims[0];
  for (int64_t i = 0; i < dims[0]; ++i) {
    AppendPadded(block.subspan(i * stride, stride), dims.subspan(1), padded.subspan(1), filler,
                 out);
  }
  Append(filler, (padded[0] - dims[0]) * Product(padded.subspan(1)), out);
}

}  // namespace

Tensor JoinRows(std::span<const Tensor> parts, int64_t rows) {
  const DType dtype = parts.front().dtype();
  std::vector<int64_t> dims(parts.front().rank());
  size_t largest_text = 0;
  for (const Tensor& part : parts) {
    assert(part.dtype() == dtype && part.rank() == std::ssize(dims) && part.size() > 0);
    std::ranges::transform(dims, part.dims(), dims.begin(), std::ranges::max);
    if (dtype != DType::kString) continue;
    for (const std::string_view text : part.values<String>()) {
      largest_text = std::max(largest_text, text.size());
    }
  }
  dims[0] = rows;
  auto most_bytes = static_cast<double>(SizeOf(dtype) + largest_text);
  for (const int64_t size : dims) most_bytes *= static_cast<double>(size);
  if (most_bytes > kLargestBatchBytes) Fail(Code::kResourceExhausted, "the batch is too large");

  const size_t row_bytes = Product(Dims(dims).subspan(1)) * SizeOf(dtype);
  std::vector<std::byte> elements;
  elements.reserve(rows * row_bytes);
  std::vector<int64_t> padded = dims;
  for (const Tensor& part : parts) {
    padded[0] = part.dims()[0];
    AppendPadded(part.bytes(), part.dims(), padded, part.bytes().first(SizeOf(dtype)), elements);
  }
  const std::vector first_row(elements.data(), elements.data() + row_bytes);
  Append(first_row, rows - static_cast<int64_t>(elements.size() / row_bytes), elements);
  return TensorOfElements(dtype, dims, elements);
}

Tensor SliceRows(const Tensor& whole, int64_t first, int64_t count) {
  std::vector<int64_t> dims(whole.dims().begin(), whole.dims().end());
  assert(count > 0 && first + count <= dims[0]);
  const size_t row_bytes = whole.bytes().size() / dims[0];
  dims[0] = count;
  return TensorOfElements(whole.dtype(), dims,
                          whole.bytes().subspan(first * row_bytes, count * row_bytes));
}

}  // namespace opdock::serve
