#include <cstring>

#include "compiler.h"

namespace compiler {
namespace {

char* At(void* handle, uint64_t offset) { return static_cast<char*>(handle) + offset; }

}  // namespace

void* Simulator::Allocate(size_t bytes) {
  const std::lock_guard lock(mutex_);
  const size_t size = (bytes / 64 + 1) * 64;
  size_t start = 0;
  size_t place = 0;
  for (; place < block_count_ && blocks_[place].first - start < size; ++place) {
    start = blocks_[place].first + blocks_[place].second;
  }
  if (start + size > kCapacity || block_count_ == blocks_.size()) throw std::bad_alloc();
  std::copy_backward(&blocks_[place], &blocks_[block_count_], blocks_.data() + block_count_ + 1);
  blocks_[place] = {start, size};
  ++block_count_;
  return &memory_[start];
}

void Simulator::Release(void* block) {
  const std::lock_guard lock(mutex_);
  const auto kept =
      std::ranges::remove_if(blocks_.data(), blocks_.data() + block_count_,
                             [&](const auto& used) { return &memory_[used.first] == block; });
  block_count_ -= kept.size();
}

// Work is done when it is queued.
od_device Simulator::Describe() {
  constexpr auto kDone = [](auto...) -> od_status* { return nullptr; };
  od_device device{sizeof(od_device), "SIM", "a simulator", 0, this};
  device.allocate = [](void* self, void*, uint64_t bytes, void** out) {
    return od::Guard([&] { *out = static_cast<Simulator*>(self)->Allocate(bytes); });
  };
  device.release = [](void* self, void*, void* handle) {
    static_cast<Simulator*>(self)->Release(handle);
  };
  device.upload = [](void* self, void*, void* to, uint64_t offset, const void* from,
                     uint64_t bytes) -> od_status* {
    std::memcpy(At(to, offset), from, bytes);
    if (static_cast<Simulator*>(self)->fault_ == "upload") std::memset(At(to, offset), 0, bytes);
    return nullptr;
  };
  device.download = [](void*, void*, void* to, void* from, uint64_t offset,
                       uint64_t bytes) -> od_status* {
    std::memcpy(to, At(from, offset), bytes);
    return nullptr;
  };
  device.copy = [](void*, void*, void* to, uint64_t to_offset, void* from, uint64_t from_offset,
                   uint64_t bytes) -> od_status* {
    std::memcpy(At(to, to_offset), At(from, from_offset), bytes);
    return nullptr;
  };
  device.create_stream = [](void* self, void** out) -> od_status* {
    *out = self;
    return nullptr;
  };
  device.destroy_stream = device.destroy_event = [](void*, void*) {};
  device.record_event = kDone;
  device.await_event = kDone;
  device.begin_run = kDone;
  device.end_run = kDone;
  return device;
}

}  // namespace compiler
