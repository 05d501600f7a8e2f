#include "tensor.h"

#include <google/protobuf/unknown_field_set.h>
#include <opdock/serialized.h>

#include <cstring>
#include <functional>
#include <utility>

#include "status.h"
#include "string_layout.h"

using opdock::DType;
using opdock::Shape;
using opdock::Tensor;
using opdock::tf::Guard;
using opdock::tf::OrZero;
using opdock::tf::Require;

namespace {

// What TensorFlow adopts. It copies all else, and programs that free such data early rely on that.
constexpr uintptr_t kAdoptedAlignment = 64;

bool IsNumeric(DType dtype) { return TF_DataTypeSize(static_cast<TF_DataType>(dtype)) != 0; }
DType DTypeOf(TF_DataType dtype) { return static_cast<DType>(dtype); }

Shape ShapeOf(const int64_t* dims, int rank) {
  Require(rank >= 0, "a tensor's rank cannot be negative");
  return std::span(dims, rank);
}

// Numbers in the program's memory.
TF_Tensor* Adopt(DType dtype, const Shape& shape, void* data, size_t length,
                 std::shared_ptr<void> owner) {
  Tensor value = Tensor::Borrow(dtype, shape, data, owner);
  if (std::cmp_less(length / opdock::SizeOf(dtype), value.size())) return nullptr;
  return new TF_Tensor(std::move(value), data, length, std::move(owner));
}

TF_Tensor* Allocate(DType dtype, const Shape& shape, size_t length) {
  Tensor value(dtype, shape);
  if (dtype == DType::kString) {
    std::shared_ptr<void> elements = opdock::tf::AllocateStrings(value.size(), length);
    void* data = elements.get();
    return new TF_Tensor(std::move(value), data, length, std::move(elements));
  }
  if (!IsNumeric(dtype) || length < value.bytes().size()) return nullptr;
  if (length == value.bytes().size()) {
    void* data = value.mutable_bytes().data();
    return new TF_Tensor(std::move(value), data, length);
  }
  // The program may write all that it asked for.
  auto room = std::make_shared<Tensor>(DType::kUInt8, Shape{static_cast<int64_t>(length)});
  void* data = room->mutable_bytes().data();
  return Adopt(dtype, shape, data, length, std::move(room));
}

}  // namespace

size_t TF_Tensor::ByteSize() const {
  const std::unique_lock lock = LockIfHidden();
  if (exposed() != nullptr) return length_;
  return value_.dtype() == DType::kString ? value_.size() * sizeof(TF_TString)
                                          : value_.bytes().size();
}

Tensor TF_Tensor::Current() const {
  const std::unique_lock lock = LockIfHidden();
  if (value_.dtype() != DType::kString || exposed() == nullptr) return value_;
  return opdock::tf::ReadStrings(value_, exposed(), length_);
}

Tensor TF_Tensor::Snapshot() const {
  Tensor value = Current();
  if (!IsNumeric(value.dtype())) return value;
  Tensor copy(value.dtype(), value.shape());
  // Through bytes(), because a tensor that was handed out for writing is never taken as constant.
  std::ranges::copy(value.bytes(), const_cast<std::byte*>(copy.bytes().data()));
  return copy;
}

void* TF_Tensor::Expose() const {
  const std::unique_lock lock = LockIfHidden();
  if (void* data = exposed()) return data;
  if (value_.dtype() == DType::kString) {
    length_ = value_.size() * sizeof(TF_TString);
    owner_ = opdock::tf::WriteStrings(value_);
    data_.store(owner_.get(), std::memory_order_release);
  } else if (IsNumeric(value_.dtype())) {
    length_ = value_.bytes().size();
    data_.store(value_.mutable_bytes().data(), std::memory_order_release);
  }
  return exposed();
}

TF_Tensor* TF_Tensor::Share() const {
  if (!IsNumeric(Describe(std::mem_fn(&Tensor::dtype)))) return new TF_Tensor(Current());
  void* data = Expose();
  auto* other = new TF_Tensor(value_, data, length_, owner_);
  other->is_shared_ = is_shared_ = true;
  return other;
}

void TF_Tensor::Reinterpret(const TF_Tensor& source, DType dtype, const Shape& shape) {
  void* data = source.Expose();
  const Tensor& old = source.value_;
  if (dtype == old.dtype()) {
    value_ = old.Reshaped(shape);
  } else {
    Require(IsNumeric(dtype) && IsNumeric(old.dtype()), "cannot bitcast {} to {}",
            NameOf(old.dtype()), NameOf(dtype));
    Tensor view = Tensor::Borrow(dtype, shape, data, std::make_shared<Tensor>(old));
    Require(view.bytes().size() == old.bytes().size(), "cannot bitcast {} bytes to {}{}",
            old.bytes().size(), NameOf(dtype), shape.ToString());
    value_ = std::move(view);
  }
  data_ = data;
  length_ = source.length_;
  owner_ = source.owner_;
  if (this != &source) source.is_shared_ = is_shared_ = true;
}

extern "C" {

size_t TF_DataTypeSize(TF_DataType dtype) {
  if (dtype == TF_STRING || dtype == TF_RESOURCE || dtype == TF_VARIANT) return 0;
  return opdock::SizeOf(DTypeOf(dtype));
}

TF_Tensor* TF_NewTensor(TF_DataType dtype, const int64_t* dims, int rank, void* data, size_t length,
                        void (*deallocator)(void* data, size_t length, void* argument),
                        void* argument) {
  // The deallocator may free `dims`, so it runs only when this ends or later.
  return OrZero([&]() -> TF_Tensor* {
    std::shared_ptr<void> owner(data, [=](void* owned) {
      if (deallocator != nullptr) deallocator(owned, length, argument);
    });
    const Shape shape = ShapeOf(dims, rank);
    if (data == nullptr) return length == 0 ? Allocate(DTypeOf(dtype), shape, 0) : nullptr;
    // Some programs write their strings only after this call.
    if (dtype == TF_STRING) return new TF_Tensor({DType::kString, shape}, data, length, owner);
    if (reinterpret_cast<uintptr_t>(data) % kAdoptedAlignment == 0) {
      return Adopt(DTypeOf(dtype), shape, data, length, std::move(owner));
    }
    TF_Tensor* copy = Allocate(DTypeOf(dtype), shape, length);
    if (copy != nullptr) std::memcpy(copy->exposed(), data, length);
    return copy;
  });
}

TF_Tensor* TF_AllocateTensor(TF_DataType dtype, const int64_t* dims, int rank, size_t length) {
  return OrZero([&] { return Allocate(DTypeOf(dtype), ShapeOf(dims, rank), length); });
}

void TF_DeleteTensor(TF_Tensor* tensor) { delete tensor; }

TF_DataType TF_TensorType(const TF_Tensor* tensor) {
  return static_cast<TF_DataType>(tensor->Describe(std::mem_fn(&Tensor::dtype)));
}

int TF_NumDims(const TF_Tensor* tensor) { return tensor->Describe(std::mem_fn(&Tensor::rank)); }

int64_t TF_TensorElementCount(const TF_Tensor* tensor) {
  return tensor->Describe(std::mem_fn(&Tensor::size));
}

int64_t TF_Dim(const TF_Tensor* tensor, int axis) {
  return tensor->Describe([&](const Tensor& value) {
    return axis >= 0 && axis < value.rank() ? value.dims()[axis] : -1;
  });
}

size_t TF_TensorByteSize(const TF_Tensor* tensor) { return tensor->ByteSize(); }

void* TF_TensorData(const TF_Tensor* tensor) {
  return OrZero([&] { return tensor->Expose(); });
}

size_t TF_TensorDefaultAlignment() { return kAdoptedAlignment; }

bool TF_TensorIsAligned(const TF_Tensor* tensor) {
  return TF_TensorElementCount(tensor) == 0 || TF_TensorType(tensor) == TF_STRING ||
         reinterpret_cast<uintptr_t>(TF_TensorData(tensor)) % kAdoptedAlignment == 0;
}

TF_Tensor* TF_TensorMaybeMove(TF_Tensor* tensor) {
  return TF_TensorData(tensor) != nullptr && tensor->IsSoleOwner() ? tensor : nullptr;
}

void TF_SetShape(TF_Tensor* tensor, const int64_t* dims, int rank) {
  OrZero(
      [&] { tensor->Reinterpret(*tensor, DTypeOf(TF_TensorType(tensor)), ShapeOf(dims, rank)); });
}

void TF_TensorFromProto(const TF_Buffer* proto, TF_Tensor* to, TF_Status* status) {
  Guard(status, [&] {
    constexpr int kTensorOfAttrValue = 8;
    google::protobuf::UnknownFieldSet fields;
    fields.AddLengthDelimited(kTensorOfAttrValue, std::string(opdock::tf::BytesOf(proto)));
    std::string attr;
    fields.SerializeToString(&attr);
    const Tensor value = opdock::ParseAttrValue(attr).tensors().front();
    to->Reinterpret(TF_Tensor(value), value.dtype(), value.shape());
  });
}

void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType dtype, TF_Tensor* to,
                          const int64_t* dims, int rank, TF_Status* status) {
  Guard(status, [&] { to->Reinterpret(*from, DTypeOf(dtype), ShapeOf(dims, rank)); });
}

}  // extern "C"
