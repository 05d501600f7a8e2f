// What the host does to tensors beyond their public interface.
#pragma once

#include <opdock/tensor.h>

#include "memory/buffer.h"

namespace opdock::internal {

using Dims = std::span<const int64_t>;

// Throws for a negative size, an overflow or too high a rank.
int64_t ElementCount(Dims dims);

// For `count` elements of this shape. Throws for an overflow, or a dtype that has no size.
size_t BytesFor(DType dtype, Dims dims, int64_t count);

// Whether the elements point to strings or records.
constexpr bool HasPointees(DType dtype) {
  return dtype == DType::kString || dtype == DType::kResource || dtype == DType::kVariant;
}

struct TensorAccess {
  static od_tensor* Raw(Tensor& tensor) { return &tensor.raw_; }
  static const od_tensor* Raw(const Tensor& tensor) { return &tensor.raw_; }
  // For an od_tensor that the host handed out.
  static const Tensor& FromRaw(const od_tensor* raw) {
    static_assert(std::is_standard_layout_v<Tensor>);
    return *reinterpret_cast<const Tensor*>(raw);
  }
  static Buffer* BufferOf(const Tensor& tensor) { return tensor.buffer_; }

  // Gives an empty `tensor` new elements, on `device`, or else from `cache` if there is one.
  static void Allocate(Tensor& tensor, DType dtype, Dims dims, BufferCache* cache,
                       Device* device = nullptr);
  // A new tensor that counts against `budget`, if there is one.
  static Tensor New(DType dtype, Dims dims, const std::shared_ptr<MemoryBudget>& budget);
  // The elements in `buffer`, under the dtype and shape of `like`.
  static Tensor View(Buffer& buffer, const Tensor& like);
  // The same elements under a header of their own, to which a run may attach copies.
  static Tensor Lend(const Tensor& tensor);
  // Makes an empty `tensor` share the memory of `source`, whose bytes must fit the new shape.
  static void Alias(Tensor& tensor, const Tensor& source, DType dtype, Dims dims);
  // Empties `tensor`.
  static void Recycle(Tensor& tensor, BufferCache& cache) {
    if (Buffer* buffer = Detach(tensor)) cache.Give(buffer);
  }

  // A tensor with its own copy of the elements.
  static Tensor Clone(const od_tensor& source, BufferCache* cache = nullptr);
  // Makes the buffer own the strings or records that its elements point to now. Unless that
  // `must_succeed`, much text counts against the buffer's budget.
  static void Seal(const Tensor& tensor, bool must_succeed = false);

  // Empties `tensor`, and hands over its reference.
  static Buffer* Detach(Tensor& tensor) {
    if (tensor.raw_.rank > static_cast<int>(Tensor::kInlineRank)) delete[] tensor.raw_.dims;
    tensor.raw_.rank = 0;
    tensor.raw_.count = 0;
    tensor.raw_.device = 0;
    tensor.raw_.dtype = OD_NO_DTYPE;
    Buffer* buffer = tensor.buffer_;
    tensor.buffer_ = nullptr;
    return buffer;
  }

  // Gives an empty `tensor` this reference to a buffer.
  static void Attach(Tensor& tensor, Buffer* buffer, DType dtype, Dims dims, int64_t count);
};

// Null for the host's memory.
inline Device* DeviceOf(const Tensor& tensor) {
  if (TensorAccess::Raw(tensor)->device == 0) return nullptr;
  return TensorAccess::BufferOf(tensor)->device();
}

}  // namespace opdock::internal
