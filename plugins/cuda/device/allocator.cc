#include "device/allocator.h"

#include <algorithm>
#include <bit>

namespace gpu {

Allocator::~Allocator() {
  for (const auto& [block, size] : sizes_) source_.free(block);
}

uint64_t Allocator::RoundUp(uint64_t bytes) {
  const uint64_t step = std::max<uint64_t>(512, std::bit_floor(bytes) / 8);
  return std::max(bytes, (bytes + step - 1) / step * step);  // the sum may wrap around
}

void* Allocator::Allocate(const void* stream, uint64_t bytes) {
  const uint64_t size = RoundUp(bytes);
  const std::lock_guard lock(mutex_);
  if (std::vector<void*>& cached = cached_[{stream, size}]; !cached.empty()) {
    std::ranges::pop_heap(cached, std::greater());
    void* block = cached.back();
    cached.pop_back();
    return block;
  }
  void* block = size <= limit_ - held_ ? source_.allocate(size) : nullptr;
  if (block == nullptr) return nullptr;
  sizes_[block] = size;
  held_ += size;
  return block;
}

void Allocator::Release(const void* stream, void* block) {
  const std::lock_guard lock(mutex_);
  std::vector<void*>& cached = cached_[{stream, sizes_.at(block)}];
  cached.push_back(block);
  std::ranges::push_heap(cached, std::greater());
}

void Allocator::Trim(const void* stream) {
  const std::lock_guard lock(mutex_);
  std::erase_if(cached_, [&](const auto& entry) {
    if (entry.first.first != stream) return false;
    for (void* block : entry.second) {
      held_ -= sizes_.extract(block).mapped();
      source_.free(block);
    }
    return true;
  });
}

uint64_t Allocator::held() const {
  const std::lock_guard lock(mutex_);
  return held_;
}

}  // namespace gpu
