#include "conform/fence.h"

#include <fmt/core.h>
#include <opdock/error.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

namespace opdock::conform {
namespace {

constexpr size_t kGuardBytes = 256;
constexpr char kGuard = '\xfb';  // as any float, a huge number, which spoils a result that reads it

size_t PageSize() { return sysconf(_SC_PAGESIZE); }

size_t RoundUp(size_t value, size_t step) { return (value + step - 1) / step * step; }

}  // namespace

void Queue::Check(od_status* status) const {
  if (status == nullptr) return;
  const Code code{host->status_code(status)};
  const std::string message = host->status_message(status);
  host->free_status(status);
  throw Error(code, message);
}

void* Queue::Allocate(uint64_t bytes) const {
  void* handle = nullptr;
  Check(device->allocate(device->data, stream, bytes, &handle));
  return handle;
}

void Queue::Upload(void* handle, uint64_t offset, std::string_view bytes) const {
  Check(device->upload(device->data, stream, handle, offset, bytes.data(), bytes.size()));
}

std::string Queue::Download(void* handle, uint64_t offset, uint64_t bytes) const {
  std::string target(bytes, '\0');
  Check(device->download(device->data, stream, target.data(), handle, offset, bytes));
  void* event = nullptr;
  Check(device->record_event(device->data, stream, &event));
  od_status* status = device->await_event(device->data, nullptr, event);
  device->destroy_event(device->data, event);
  Check(status);
  return target;
}

Fence::Fence(const Queue& queue, size_t bytes, size_t alignment, char filler)
    : queue_(queue), bytes_(bytes) {
  if (queue.device != nullptr) {
    front_ = kGuardBytes + alignment;
    back_ = kGuardBytes;
    block_ = static_cast<char*>(queue.Allocate(front_ + bytes + back_));
    queue.Upload(block_, 0,
                 std::string(front_ + bytes + back_, kGuard).replace(front_, bytes, bytes, filler));
    return;
  }
  if (bytes > SIZE_MAX / 2) throw std::bad_alloc();
  back_ = RoundUp(bytes, alignment) - bytes;
  const size_t usable = RoundUp(kGuardBytes + bytes + back_, PageSize());
  front_ = usable - bytes - back_;
  void* block = mmap(nullptr, usable + PageSize(), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (block == MAP_FAILED) throw std::bad_alloc();
  block_ = static_cast<char*>(block);
  mprotect(block_ + usable, PageSize(), PROT_NONE);
  std::memset(block_, kGuard, front_);
  std::memset(block_ + front_, filler, bytes);
  std::memset(block_ + front_ + bytes, kGuard, back_);
}

Fence::~Fence() {
  if (queue_.device != nullptr) {
    queue_.device->release(queue_.device->data, queue_.stream, block_);
  } else {
    munmap(block_, front_ + bytes_ + back_ + PageSize());
  }
}

void Fence::CopyFrom(const od_tensor& source) {
  if (const od_device* device = queue_.device) {
    queue_.Check(device->copy(device->data, queue_.stream, block_, front_, source.data,
                              source.offset, bytes_));
  } else if (bytes_ > 0) {
    std::memcpy(data(), source.data, bytes_);
  }
}

void Fence::CopyTo(const od_tensor& target) const {
  if (const od_device* device = queue_.device) {
    queue_.Check(device->copy(device->data, queue_.stream, target.data, target.offset, block_,
                              front_, bytes_));
  } else if (bytes_ > 0) {
    std::memcpy(target.data, data(), bytes_);
  }
}

bool Fence::Equals(const od_tensor& other) const {
  if (queue_.device == nullptr) return bytes_ == 0 || std::memcmp(data(), other.data, bytes_) == 0;
  return Read(front_, bytes_) == queue_.Download(other.data, other.offset, bytes_);
}

std::string Fence::Read(size_t offset, size_t bytes) const {
  return queue_.device != nullptr ? queue_.Download(block_, offset, bytes)
                                  : std::string(block_ + offset, bytes);
}

std::string Fence::Damage() const {
  if (const size_t at = Read(front_ + bytes_, back_).find_last_not_of(kGuard);
      at != std::string::npos) {
    return fmt::format("up to {} bytes past the end", at + 1);
  }
  const size_t at = Read(0, front_).find_first_not_of(kGuard);
  return at == std::string::npos ? "" : fmt::format("{} bytes before the start", front_ - at);
}

}  // namespace opdock::conform
