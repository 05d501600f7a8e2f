#include "device/allocator.h"

#include <algorithm>

namespace gpu {
namespace {

constexpr uint64_t kLargestSmallBlock = 256 << 10;
constexpr uint64_t kSmallSlab = 1 << 20;
constexpr uint64_t kLeastLargeSlab = 4 << 20;
constexpr uint64_t kMostSpareBytes = 1 << 30;

uint64_t RoundUp(uint64_t bytes) {
  return (bytes + Allocator::kAlignment - 1) / Allocator::kAlignment * Allocator::kAlignment;
}

}  // namespace

Allocator::~Allocator() {
  for (const auto& [slab, size] : slabs_) source_.free(slab);
}

void* Allocator::Allocate(uint64_t bytes) {
  const uint64_t size = RoundUp(bytes);
  if (size < bytes) return nullptr;  // it has wrapped around
  const Pool pool = size <= kLargestSmallBlock ? Pool::kSmall : Pool::kLarge;
  const std::lock_guard lock(mutex_);
  auto found = TakeGap(pool, size);
  if (found == blocks_.end()) found = AddSlab(pool, size);
  if (found == blocks_.end()) return nullptr;

  auto& [first, block] = *found;
  if (block.size > size) {
    const Block rest{block.slab, block.size - size, pool, true};
    gaps_.insert(GapOf(blocks_.emplace(first + size, rest).first));
  }
  block.size = size;
  block.is_gap = false;
  return first;
}

Allocator::Blocks::iterator Allocator::TakeGap(Pool pool, uint64_t size) {
  const auto gap = gaps_.lower_bound({pool, size, nullptr});
  if (gap == gaps_.end()) return blocks_.end();
  const auto [its_pool, its_size, first] = *gap;
  if (its_pool != pool || (!shares_slabs_ && its_size != size)) return blocks_.end();
  gaps_.erase(gap);
  return blocks_.find(first);
}

// Slabs grow with the arena, so that there are few of them.
Allocator::Blocks::iterator Allocator::AddSlab(Pool pool, uint64_t size) {
  const uint64_t usual = pool == Pool::kSmall
                             ? kSmallSlab
                             : std::clamp(RoundUp(held_ / 2), kLeastLargeSlab, kMostSpareBytes);
  for (const uint64_t wanted : {shares_slabs_ ? std::max(size, usual) : size, size}) {
    if (wanted > limit_ - held_) continue;
    auto* slab = static_cast<std::byte*>(source_.allocate(wanted));
    if (slab == nullptr) continue;
    slabs_[slab] = wanted;
    held_ += wanted;
    return blocks_.emplace(slab, Block{slab, wanted, pool, true}).first;
  }
  return blocks_.end();
}

void Allocator::Release(void* block) {
  const std::lock_guard lock(mutex_);
  auto gap = blocks_.find(static_cast<std::byte*>(block));
  gap->second.is_gap = true;
  if (gap->first != gap->second.slab && std::prev(gap)->second.is_gap) gaps_.erase(GapOf(--gap));
  for (auto next = std::next(gap);
       next != blocks_.end() && next->second.slab == gap->second.slab && next->second.is_gap;
       next = blocks_.erase(next)) {
    gaps_.erase(GapOf(next));
    gap->second.size += next->second.size;
  }
  gaps_.insert(GapOf(gap));
}

void Allocator::Trim() {
  const std::lock_guard lock(mutex_);
  std::erase_if(slabs_, [&](const auto& entry) {
    const auto& [slab, size] = entry;
    const auto first = blocks_.find(slab);
    if (!first->second.is_gap || first->second.size != size) return false;
    gaps_.erase(GapOf(first));
    blocks_.erase(first);
    held_ -= size;
    source_.free(slab);
    return true;
  });
}

uint64_t Allocator::held() const {
  const std::lock_guard lock(mutex_);
  return held_;
}

}  // namespace gpu
