// Views of the host's tensors. They are as cheap as a pointer, and valid as long as the od_tensor.
#pragma once

#include <opdock/plugin/dtype.hpp>
#include <opdock/plugin/error.hpp>

#include <algorithm>
#include <initializer_list>
#include <span>
#include <vector>

namespace od {

using Dims = std::span<const int64_t>;

inline bool SameDims(Dims a, Dims b) { return std::equal(a.begin(), a.end(), b.begin(), b.end()); }

// For sizes taken from a tensor that exists, whose products cannot overflow.
inline int64_t Product(Dims dims) {
  int64_t product = 1;
  for (const int64_t size : dims) product *= size;
  return product;
}

// A list of sizes, axes or strides that stays off the heap up to a usual rank.
class DimVector {
 public:
  DimVector() = default;
  DimVector(Dims dims) {
    for (const int64_t size : dims) push_back(size);
  }
  DimVector(std::initializer_list<int64_t> dims) : DimVector(Dims(dims.begin(), dims.size())) {}
  DimVector(size_t count, int64_t value) {
    while (size_ < count) push_back(value);
  }

  void push_back(int64_t value) {
    if (size_ < kInline) {
      inline_[size_] = value;
    } else {
      if (size_ == kInline) spilled_.assign(inline_.begin(), inline_.end());
      spilled_.push_back(value);
    }
    ++size_;
  }
  void append(Dims dims) {
    for (const int64_t size : dims) push_back(size);
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t* data() { return size_ <= kInline ? inline_.data() : spilled_.data(); }
  const int64_t* data() const { return size_ <= kInline ? inline_.data() : spilled_.data(); }
  int64_t* begin() { return data(); }
  int64_t* end() { return data() + size_; }
  const int64_t* begin() const { return data(); }
  const int64_t* end() const { return data() + size_; }
  int64_t& operator[](size_t i) { return data()[i]; }
  int64_t operator[](size_t i) const { return data()[i]; }
  int64_t& back() { return data()[size_ - 1]; }
  int64_t back() const { return data()[size_ - 1]; }

 private:
  static constexpr size_t kInline = 8;
  std::array<int64_t, kInline> inline_{};
  std::vector<int64_t> spilled_;
  size_t size_ = 0;
};

// A tensor of any dtype, to read.
class Tensor {
 public:
  explicit Tensor(const od_tensor* raw) : raw_(raw) {}

  const od_tensor* raw() const { return raw_; }
  od_dtype dtype() const { return raw_->dtype; }
  int rank() const { return raw_->rank; }
  Dims dims() const { return {raw_->dims, static_cast<size_t>(raw_->rank)}; }
  int64_t dim(int64_t axis) const { return raw_->dims[axis]; }
  int64_t size() const { return raw_->count; }
  size_t byte_size() const { return static_cast<size_t>(size()) * SizeOf(dtype()); }
  const std::byte* bytes() const { return static_cast<const std::byte*>(raw_->data); }

  // Element `i` of an index tensor, whichever integer type it has.
  int64_t Index(int64_t i) const {
    switch (dtype()) {
      case OD_INT32: return static_cast<const int32_t*>(raw_->data)[i];
      case OD_INT64: return static_cast<const int64_t*>(raw_->data)[i];
      case OD_INT16: return static_cast<const int16_t*>(raw_->data)[i];
      case OD_INT8: return static_cast<const int8_t*>(raw_->data)[i];
      case OD_UINT8: return static_cast<const uint8_t*>(raw_->data)[i];
      default: Fail(OD_INVALID_ARGUMENT, "indices cannot have type ", NameOf(dtype()));
    }
  }
  DimVector Indices() const {
    DimVector indices;
    for (int64_t i = 0; i < size(); ++i) indices.push_back(Index(i));
    return indices;
  }

  // `what` is the argument's name, for the message.
  void RequireRank(int wanted, std::string_view what) const {
    Require(rank() == wanted, what, " must have rank ", wanted, ", but has shape ", dims());
  }

 private:
  const od_tensor* raw_;
};

// A tensor of any dtype, to write.
class MutableTensor : public Tensor {
 public:
  explicit MutableTensor(od_tensor* raw) : Tensor(raw) {}
  std::byte* mutable_bytes() const { return static_cast<std::byte*>(raw()->data); }
};

// A tensor whose elements are `Element`s. Making one checks the dtype.
template <class Element>
class Typed : public Tensor {
  using Value = std::remove_const_t<Element>;
  using Source = std::conditional_t<std::is_const_v<Element>, Tensor, MutableTensor>;

 public:
  Typed(Source tensor) : Tensor(tensor) {
    if (dtype() != kDType<Value>) {
      Fail(OD_INVALID_ARGUMENT, "expected a tensor of ", NameOf(kDType<Value>), ", but got ",
           NameOf(dtype()));
    }
  }

  Element* data() const { return static_cast<Element*>(raw()->data); }
  Element* begin() const { return data(); }
  Element* end() const { return data() + size(); }
  Element& operator[](int64_t i) const { return data()[i]; }

  Value Scalar(std::string_view what) const {
    RequireRank(0, what);
    return *data();
  }
};

template <class T>
using In = Typed<const T>;
template <class T>
using Out = Typed<T>;

}  // namespace od
