#include <cstring>
#include <utility>

#include "base/errors.h"
#include "memory/record.h"
#include "memory/strings.h"
#include "memory/tensor_access.h"

namespace opdock {

using internal::Require;
using internal::TensorAccess;

Shape Shape::Unknown() {
  Shape shape;
  shape.has_rank_ = false;
  return shape;
}

bool Shape::is_known() const {
  return has_rank_ && std::ranges::all_of(dims_, [](int64_t size) { return size >= 0; });
}

std::string Shape::ToString() const {
  if (!has_rank_) return "?";
  std::vector<std::string> sizes;
  sizes.reserve(dims_.size());
  for (const int64_t size : dims_) sizes.push_back(size == kUnknown ? "?" : std::to_string(size));
  return "[" + internal::Join(sizes, ",") + "]";
}

Tensor::Tensor(DType dtype, const Shape& shape) {
  Require(shape.has_rank(), "a tensor's shape must be known");
  TensorAccess::Allocate(*this, dtype, shape.dims(), nullptr);
}

Tensor::Tensor(const Tensor& other) {
  if (other) TensorAccess::Alias(*this, other, other.dtype(), other.dims());
}

Tensor::Tensor(Tensor&& other) noexcept { *this = std::move(other); }

Tensor& Tensor::operator=(const Tensor& other) {
  if (this == &other) return *this;
  // `other` may be kept alive by nothing but this tensor's buffer.
  internal::Buffer* old = TensorAccess::Detach(*this);
  if (other) TensorAccess::Alias(*this, other, other.dtype(), other.dims());
  if (old != nullptr) old->Release();
  return *this;
}

Tensor& Tensor::operator=(Tensor&& other) noexcept {
  if (this == &other) return *this;
  internal::Buffer* old = TensorAccess::Detach(*this);
  raw_ = std::exchange(other.raw_, {.struct_size = sizeof(od_tensor)});
  buffer_ = std::exchange(other.buffer_, nullptr);
  inline_dims_ = other.inline_dims_;
  if (std::cmp_less_equal(raw_.rank, kInlineRank)) raw_.dims = inline_dims_.data();
  if (old != nullptr) old->Release();
  return *this;
}

Tensor::~Tensor() {
  if (internal::Buffer* buffer = TensorAccess::Detach(*this)) buffer->Release();
}

Tensor Tensor::FromElements(DType dtype, const Shape& shape, const void* values, size_t count) {
  Tensor tensor(dtype, shape);
  Require(std::cmp_equal(count, tensor.size()), "{} values do not fill shape {}", count,
          shape.ToString());
  if (count > 0) std::memcpy(tensor.raw_.data, values, count * SizeOf(dtype));
  TensorAccess::Seal(tensor);
  return tensor;
}

Tensor Tensor::Strings(const Shape& shape, const std::vector<std::string>& values) {
  std::vector<String> views;
  views.reserve(values.size());
  for (const std::string_view value : values) views.emplace_back(value);
  return Of(shape, views);
}

Tensor Tensor::Zeros(DType dtype, const Shape& shape) {
  Tensor tensor(dtype, shape);
  std::memset(tensor.raw_.data, 0, tensor.bytes().size());
  return tensor;
}

Tensor Tensor::Borrow(DType dtype, const Shape& shape, const void* data,
                      std::shared_ptr<void> owner) {
  Require(shape.has_rank() && SizeOf(dtype) != 0 && !internal::HasPointees(dtype),
          "only numbers and bools of a known shape can be borrowed, not {} of shape {}",
          NameOf(dtype), shape.ToString());
  const int64_t count = internal::ElementCount(shape.dims());
  if (count == 0) return {dtype, shape};
  const bool is_complex = dtype == DType::kComplex64 || dtype == DType::kComplex128;
  Require(data != nullptr &&
              reinterpret_cast<uintptr_t>(data) % (SizeOf(dtype) / (is_complex ? 2 : 1)) == 0,
          "borrowed memory must be aligned for {}", NameOf(dtype));
  Tensor tensor;
  TensorAccess::Attach(tensor, internal::Buffer::Borrow(data, std::move(owner)), dtype,
                       shape.dims(), count);
  return tensor;
}

std::span<std::byte> Tensor::mutable_bytes() {
  Require(buffer_ != nullptr && !internal::HasPointees(dtype()),
          "the elements of a {} tensor cannot be changed in place", NameOf(dtype()));
  if (!buffer_->BeginWrite()) *this = TensorAccess::Clone(raw_);
  buffer_->is_exposed = true;
  return {static_cast<std::byte*>(raw_.data), bytes().size()};
}

Tensor Tensor::Reshaped(const Shape& shape) const {
  Require(buffer_ != nullptr && shape.has_rank() && internal::ElementCount(shape.dims()) == size(),
          "cannot reshape {} to {}", this->shape().ToString(), shape.ToString());
  Tensor reshaped;
  TensorAccess::Alias(reshaped, *this, dtype(), shape.dims());
  return reshaped;
}

void Tensor::RequireDType(DType wanted) const {
  Require(dtype() == wanted, "the tensor holds {}, not {}", NameOf(dtype()), NameOf(wanted));
}

void Tensor::RequireOneElement() const {
  Require(size() == 1, "the tensor has {} elements, not one", size());
}

namespace internal {
namespace {

void SealRecords(Buffer& buffer, std::span<od_record*> records) {
  if (records.size() == 1) {
    buffer.pointees = records[0] != nullptr ? records[0]->shared_from_this() : nullptr;
    return;
  }
  auto held = std::make_shared<std::vector<std::shared_ptr<Record>>>();
  for (od_record* record : records) {
    if (record != nullptr) held->push_back(record->shared_from_this());
  }
  buffer.pointees = held;
}

}  // namespace

size_t BytesFor(DType dtype, Dims dims, int64_t count) {
  size_t bytes = 0;
  Require(SizeOf(dtype) != 0, "dtype {} is not supported", static_cast<int>(dtype));
  if (__builtin_mul_overflow(count, SizeOf(dtype), &bytes)) {
    Fail(Code::kResourceExhausted, "shape {} is too large to allocate", Shape(dims).ToString());
  }
  return bytes;
}

int64_t ElementCount(Dims dims) {
  Require(dims.size() <= Tensor::kMaxRank, "rank {} is above the limit of {}", dims.size(),
          Tensor::kMaxRank);
  // The sizes of an empty tensor must not overflow either: kernels multiply some of them.
  int64_t product = 1;
  bool is_empty = false;
  for (const int64_t size : dims) {
    is_empty |= size == 0;
    if (size < 0 || __builtin_mul_overflow(product, std::max<int64_t>(size, 1), &product)) {
      Fail(Code::kInvalidArgument, "shape {} has {}", Shape(dims).ToString(),
           size < 0 ? "a negative or unknown size" : "too many elements");
    }
  }
  return is_empty ? 0 : product;
}

void TensorAccess::Attach(Tensor& tensor, Buffer* buffer, DType dtype, Dims dims, int64_t count) {
  tensor.buffer_ = buffer;
  int64_t* stored =
      dims.size() <= Tensor::kInlineRank ? tensor.inline_dims_.data() : new int64_t[dims.size()];
  for (size_t i = 0; i < dims.size(); ++i) stored[i] = dims[i];
  tensor.raw_.data = buffer->data();
  tensor.raw_.device = buffer->device_number();
  tensor.raw_.dims = stored;
  tensor.raw_.count = count;
  tensor.raw_.rank = static_cast<int32_t>(dims.size());
  tensor.raw_.dtype = static_cast<od_dtype>(dtype);
}

void TensorAccess::Allocate(Tensor& tensor, DType dtype, Dims dims, BufferCache* cache,
                            Device* device) {
  const int64_t count = ElementCount(dims);
  const size_t bytes = BytesFor(dtype, dims, count);
  Buffer* buffer = nullptr;
  if (device != nullptr && !HasPointees(dtype)) {
    buffer = Buffer::OnDevice(*device, bytes);
  } else {
    buffer = cache != nullptr ? cache->Take(bytes) : Buffer::New(bytes);
  }
  Attach(tensor, buffer, dtype, dims, count);
  if (HasPointees(dtype)) std::memset(tensor.raw_.data, 0, bytes);
}

Tensor TensorAccess::New(DType dtype, Dims dims, const std::shared_ptr<MemoryBudget>& budget) {
  const int64_t count = ElementCount(dims);
  const size_t bytes = BytesFor(dtype, dims, count);
  Tensor tensor;
  Attach(tensor, Buffer::New(bytes, budget), dtype, dims, count);
  if (HasPointees(dtype)) std::memset(tensor.raw_.data, 0, bytes);
  return tensor;
}

void TensorAccess::Alias(Tensor& tensor, const Tensor& source, DType dtype, Dims dims) {
  source.buffer_->Retain();
  Attach(tensor, source.buffer_, dtype, dims, source.size());
}

Tensor TensorAccess::View(Buffer& buffer, const Tensor& like) {
  Tensor view;
  buffer.Retain();
  Attach(view, &buffer, like.dtype(), like.dims(), like.size());
  return view;
}

Tensor TensorAccess::Lend(const Tensor& tensor) {
  if (HasPointees(tensor.dtype())) return tensor;
  Tensor loan;
  Attach(loan, Buffer::Borrow(tensor.raw_.data, std::make_shared<Tensor>(tensor)), tensor.dtype(),
         tensor.dims(), tensor.size());
  return loan;
}

Tensor TensorAccess::Clone(const od_tensor& source, BufferCache* cache) {
  Require(source.rank >= 0, "a tensor's rank cannot be negative");
  Tensor copy;
  Allocate(copy, static_cast<DType>(source.dtype), {source.dims, static_cast<size_t>(source.rank)},
           cache);
  if (copy.size() > 0) std::memcpy(copy.raw_.data, source.data, copy.bytes().size());
  Seal(copy);
  return copy;
}

void TensorAccess::Seal(const Tensor& tensor, bool must_succeed) {
  const auto count = static_cast<size_t>(tensor.size());
  if (tensor.dtype() == DType::kString) {
    SealStrings(*tensor.buffer_, {static_cast<od_string*>(tensor.raw_.data), count},
                must_succeed ? nullptr : tensor.buffer_->budget());
  } else if (HasPointees(tensor.dtype())) {
    SealRecords(*tensor.buffer_, {static_cast<od_record**>(tensor.raw_.data), count});
  }
}

}  // namespace internal
}  // namespace opdock
