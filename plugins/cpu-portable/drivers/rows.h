// Building shapes, and moving whole rows of any dtype by index.
#pragma once

#include "drivers/basics.h"

namespace portable {

// A shape to pass on at once, as in `call.Output(0, Sizes(rows, 2))`.
template <class... Integers>
std::array<int64_t, sizeof...(Integers)> Sizes(Integers... sizes) {
  return {static_cast<int64_t>(sizes)...};
}

// The bytes of a slice of `tensor` in which the first `axes` axes are fixed.
int64_t RowBytes(od::Tensor tensor, int64_t axes = 1);

template <class T>
std::span<T> ZeroScratch(od::Call& call, int64_t count) {
  const std::span<T> scratch = call.Scratch<T>(count);
  std::fill(scratch.begin(), scratch.end(), T{});
  return scratch;
}
// 0, 1, ... up to `count`.
std::span<int64_t> Iota(od::Call& call, int64_t count);

// Row i of `target` becomes row `picks[i]` of `source`. A negative pick leaves the row alone.
void PickRows(od::Call& call, const std::byte* source, std::span<const int64_t> picks,
              int64_t row_bytes, std::byte* target);
// The same on the calling thread, and how many rows are worth a task.
void PickRowsHere(const std::byte* source, std::span<const int64_t> picks, int64_t row_bytes,
                  std::byte* target);
constexpr int64_t PickGrain(int64_t row_bytes) {
  constexpr int64_t kFetchCost = 32;  // of finding a row, in bytes copied
  return Grain(row_bytes + kFetchCost, kChunkBytes);
}
// Outputs those slices of `source` along its first axis.
void OutputRows(od::Call& call, int index, od::Tensor source, std::span<const int64_t> picks);
// Row `rows[i]` of `target` becomes row i of `source`, in order. A negative row is dropped.
void PlaceRows(const std::byte* source, std::span<const int64_t> rows, int64_t row_bytes,
               std::byte* target);

// Sets rows of a tensor in a locked record, at a cost that does not grow with the other rows.
// Making one ends the life of earlier views of the tensor, and each Set that of their text.
class RowWriter {
 public:
  RowWriter(od::Record record, int64_t place, int64_t row_bytes);

  // The tensor's elements, to read.
  const std::byte* bytes() const { return elements_; }
  void Set(int64_t row, const std::byte* source) const;

 private:
  od::Record record_;
  int64_t place_;
  int64_t row_bytes_;
  bool is_text_;
  std::byte* elements_;
};

// Output 0 as a copy of input 0 to change, or as that input itself if nothing else reads it.
od::MutableTensor EditInput(od::Call& call);

// The elements of a tensor of numbers or bools, converted if they are of another dtype.
const void* Converted(od::Call& call, od::Tensor tensor, od_dtype dtype);
template <class T>
const T* ElementsAs(od::Call& call, od::Tensor tensor) {
  return static_cast<const T*>(Converted(call, tensor, od::kDType<T>));
}
void ConvertInto(od::Call& call, od_dtype dtype, const void* source, od::MutableTensor target);

// Room to compute a tensor of numbers as T. Finish converts the result into the tensor.
template <class T>
class ResultAs {
 public:
  ResultAs(od::Call& call, od::MutableTensor tensor)
      : call_(call),
        tensor_(tensor),
        data_(tensor.dtype() == od::kDType<T> ? MutableElements<T>(tensor)
                                              : call.Scratch<T>(tensor.size()).data()) {}

  T* data() const { return data_; }
  int64_t size() const { return tensor_.size(); }
  T& operator[](int64_t i) const { return data_[i]; }
  void Zero() const { ZeroBytes(call_, data_, tensor_.size() * sizeof(T)); }
  void Finish() const {
    if (tensor_.dtype() != od::kDType<T>) ConvertInto(call_, od::kDType<T>, data_, tensor_);
  }

 private:
  od::Call& call_;
  od::MutableTensor tensor_;
  T* data_;
};

// The value of a scalar of any dtype of numbers.
double RealScalar(od::Call& call, od::Tensor tensor, std::string_view what);
// The value of an index scalar that may not be negative.
int64_t CountArgument(od::Tensor tensor, std::string_view what);

}  // namespace portable
