#include "drivers/rows.h"

#include <numeric>

#include "drivers/wide.h"

namespace portable {

int64_t RowBytes(od::Tensor tensor, int64_t axes) {
  return od::Product(tensor.dims().subspan(axes)) * ElementSize(tensor);
}

std::span<int64_t> Iota(od::Call& call, int64_t count) {
  const std::span<int64_t> numbers = call.Scratch<int64_t>(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

void PickRowsHere(const std::byte* source, std::span<const int64_t> picks, int64_t row_bytes,
                  std::byte* target) {
  // Rows of a large table miss the cache. Asking early for their first lines overlaps the waits.
  constexpr int64_t kRowsAhead = 16;
  constexpr int64_t kCacheLine = 64;
  WithWidth(row_bytes, [=](auto width) {
    for (int64_t i = 0; i < std::ssize(picks); ++i) {
      if (width >= kCacheLine / 2 && i + kRowsAhead < std::ssize(picks)) {
        const std::byte* later = source + std::max<int64_t>(picks[i + kRowsAhead], 0) * width;
        __builtin_prefetch(later);
        __builtin_prefetch(later + std::min<int64_t>(width - 1, kCacheLine));
      }
      if (picks[i] >= 0) std::memcpy(target + i * width, source + picks[i] * width, width);
    }
  });
}

void PickRows(od::Call& call, const std::byte* source, std::span<const int64_t> picks,
              int64_t row_bytes, std::byte* target) {
  call.ParallelFor(std::ssize(picks), PickGrain(row_bytes), [&](int64_t begin, int64_t end) {
    PickRowsHere(source, picks.subspan(begin, end - begin), row_bytes, target + begin * row_bytes);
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

RowWriter::RowWriter(od::Record record, int64_t place, int64_t row_bytes)
    : record_(record),
      place_(place),
      row_bytes_(row_bytes),
      is_text_(record.Read(place).dtype() == OD_STRING) {
  // The first write copies a tensor that is shared. After it, the elements stay where they are.
  if (is_text_) {
    record.WriteStrings(place, 0, {});
  } else {
    record.Write(place);
  }
  elements_ = static_cast<std::byte*>(record.Read(place).raw()->data);
}

void RowWriter::Set(int64_t row, const std::byte* source) const {
  if (is_text_) {
    const std::span strings(reinterpret_cast<const od::String*>(source),
                            row_bytes_ / sizeof(od::String));
    record_.WriteStrings(place_, row * std::ssize(strings), strings);
  } else {
    std::copy_n(source, row_bytes_, elements_ + row * row_bytes_);
  }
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
