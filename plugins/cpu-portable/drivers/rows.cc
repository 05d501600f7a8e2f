#include "drivers/rows.h"

#include <numeric>

#include "drivers/wide.h"

namespace portable {
namespace {

// Calls `body(width)` with a width that the compiler knows, if it is a common one.
template <class Body>
void WithWidth(int64_t bytes, const Body& body) {
  switch (bytes) {
    case 0: return;
    case 4: return body(std::integral_constant<int64_t, 4>());
    case 8: return body(std::integral_constant<int64_t, 8>());
    case 16: return body(std::integral_constant<int64_t, 16>());
    default: return body(bytes);
  }
}

}  // namespace

int64_t RowBytes(od::Tensor tensor, int64_t axes) {
  return od::Product(tensor.dims().subspan(axes)) * ElementSize(tensor);
}

std::span<int64_t> Iota(od::Call& call, int64_t count) {
  const std::span<int64_t> numbers = call.Scratch<int64_t>(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

void PickRows(od::Call& call, const std::byte* source, std::span<const int64_t> picks,
              int64_t row_bytes, std::byte* target) {
  constexpr int64_t kFetchCost = 16;
  const int64_t grain = Grain(row_bytes + kFetchCost, kChunkBytes);
  call.ParallelFor(std::ssize(picks), grain, [&](int64_t begin, int64_t end) {
    WithWidth(row_bytes, [=](auto width) {
      for (int64_t i = begin; i < end; ++i) {
        if (picks[i] >= 0) std::memcpy(target + i * width, source + picks[i] * width, width);
      }
    });
  });
}

void OutputRows(od::Call& call, int index, od::Tensor source, std::span<const int64_t> picks) {
  const od::MutableTensor output =
      call.Output(index, JoinDims(Sizes(picks.size()), source.dims().subspan(1)));
  PickRows(call, source.bytes(), picks, RowBytes(source), output.mutable_bytes());
}

void PlaceRows(const std::byte* source, std::span<const int64_t> rows, int64_t row_bytes,
               std::byte* target) {
  WithWidth(row_bytes, [=](auto width) {
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      if (rows[i] >= 0) std::memcpy(target + rows[i] * width, source + i * width, width);
    }
  });
}

od::MutableTensor EditInput(od::Call& call) {
  const od::Tensor input = call.input(0);
  const od::MutableTensor output = call.Output(0, input.dims(), od::Reuse(0));
  if (output.bytes() != input.bytes())
    std::copy_n(input.bytes(), input.byte_size(), output.mutable_bytes());
  return output;
}

const void* Converted(od::Call& call, od::Tensor tensor, od_dtype dtype) {
  if (tensor.dtype() == dtype) return tensor.bytes();
  void* copy = call.Scratch<std::byte>(tensor.size() * od::SizeOf(dtype)).data();
  Convert(call, tensor.dtype(), tensor.bytes(), dtype, copy, tensor.size());
  return copy;
}

void ConvertInto(od::Call& call, od_dtype dtype, const void* source, od::MutableTensor target) {
  Convert(call, dtype, source, target.dtype(), target.mutable_bytes(), target.size());
}

double RealScalar(od::Call& call, od::Tensor tensor, std::string_view what) {
  tensor.RequireRank(0, what);
  return *ElementsAs<double>(call, tensor);
}

int64_t CountArgument(od::Tensor tensor, std::string_view what) {
  const int64_t count = OneIndex(tensor, what);
  od::Require(count >= 0, what, " ", count, " is negative");
  return count;
}

}  // namespace portable
