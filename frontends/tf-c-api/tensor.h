// TF_Tensor: a host tensor, and the bytes that the program sees of it.
#pragma once

#include <opdock/tensor.h>
#include <tensorflow/c/tf_tensor.h>

#include <atomic>
#include <mutex>

// Thread-safe, but for Reinterpret.
struct TF_Tensor {
 public:
  // One that the program has not seen yet.
  explicit TF_Tensor(opdock::Tensor value) : value_(std::move(value)) {}
  // One whose elements the program may write at `data`, which `value` or `owner` keeps alive. Of a
  // string tensor, `value` then gives only the shape.
  TF_Tensor(opdock::Tensor value, void* data, size_t length, std::shared_ptr<void> owner = nullptr)
      : value_(std::move(value)), data_(data), length_(length), owner_(std::move(owner)) {}

  // Calls `read` with a tensor of this dtype and shape.
  template <class Read>
  auto Describe(const Read& read) const {
    const std::unique_lock lock = LockIfHidden();
    return read(value_);
  }
  size_t ByteSize() const;
  // The elements as the program has left them. Numbers are shared.
  opdock::Tensor Current() const;
  // The same, but later writes do not reach it.
  opdock::Tensor Snapshot() const;

  // Hands the elements to the program. Numbers that a variable or a constant shares are copied.
  void* Expose() const;
  // Null before that.
  void* exposed() const { return data_.load(std::memory_order_acquire); }
  // Another tensor with the same numbers, or with a copy of the strings.
  TF_Tensor* Share() const;
  // Whether no other TF_Tensor, and no memory of the program, can have its numbers.
  bool IsSoleOwner() const { return !is_shared_ && owner_ == nullptr; }
  void MarkShared() const { is_shared_ = true; }
  // Becomes a view of the bytes of `source`, which may be this one.
  void Reinterpret(const TF_Tensor& source, opdock::DType dtype, const opdock::Shape& shape);

 private:
  // Nothing changes once the elements are exposed, so a tensor that the program made never locks.
  std::unique_lock<std::mutex> LockIfHidden() const {
    return exposed() != nullptr ? std::unique_lock<std::mutex>() : std::unique_lock(mutex_);
  }

  mutable std::mutex mutex_;
  mutable opdock::Tensor value_;
  mutable std::atomic<void*> data_ = nullptr;
  mutable std::atomic<bool> is_shared_ = false;
  mutable size_t length_ = 0;
  mutable std::shared_ptr<void> owner_;
};
