// Memory with guard bytes on both sides, on the host or on a device.
#pragma once

#include <opdock/plugin.h>

#include <string>
#include <vector>

namespace opdock::conform {

// A stream of a device. Failures are thrown as Error.
struct Queue {
  void Check(od_status* status) const;
  void* Allocate(uint64_t bytes) const;
  void Upload(void* handle, uint64_t offset, std::string_view bytes) const;
  std::string Download(void* handle, uint64_t offset, uint64_t bytes) const;  // waits for them

  const od_host* host = nullptr;
  const od_device* device = nullptr;  // null for the host's memory
  void* stream = nullptr;
};

// On the host it also ends at an unmapped page, as closely as its alignment allows, so that even a
// read past the end shows. It is aligned no better than asked, where its size allows that.
class Fence {
 public:
  Fence(const Queue& queue, size_t bytes, size_t alignment, char filler);
  Fence(const Fence&) = delete;
  Fence& operator=(const Fence&) = delete;
  ~Fence();

  // As in od_tensor.
  void* data() const { return queue_.device != nullptr ? block_ : block_ + front_; }
  uint64_t offset() const { return queue_.device != nullptr ? front_ : 0; }

  // The tensor is in the same kind of memory, and of the same size.
  void CopyFrom(const od_tensor& source);
  void CopyTo(const od_tensor& target) const;
  bool Equals(const od_tensor& other) const;

  // Says where a guard byte has changed. Empty if none has.
  std::string Damage() const;

 private:
  std::string Read(size_t offset, size_t bytes) const;

  Queue queue_;
  size_t bytes_;
  size_t front_ = 0;
  size_t back_ = 0;
  char* block_ = nullptr;
};

}  // namespace opdock::conform
