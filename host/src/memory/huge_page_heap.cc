#include "memory/huge_page_heap.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>

namespace opdock::internal {
namespace {

constexpr size_t kRegionBytes = 32 * kHugePage;

size_t RoundUp(size_t count, size_t unit) { return (count + unit - 1) / unit * unit; }
size_t WholeLines(size_t bytes) { return RoundUp(bytes, 64); }

// Null if there is no room.
std::byte* MapRegion() {
  void* mapped = mmap(nullptr, kRegionBytes + kHugePage, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const auto address = reinterpret_cast<uintptr_t>(mapped);
  const size_t before = RoundUp(address, kHugePage) - address;
  std::byte* start = static_cast<std::byte*>(mapped) + before;
  if (before > 0) munmap(mapped, before);
  munmap(start + kRegionBytes, kHugePage - before);
  madvise(start, kRegionBytes, MADV_HUGEPAGE);
  return start;
}

}  // namespace

HugePageHeap::~HugePageHeap() {
  for (const auto& [start, gaps] : regions_) munmap(start, kRegionBytes);
}

bool HugePageHeap::Serves([[maybe_unused]] size_t bytes) {
#ifdef __SANITIZE_ADDRESS__
  return false;  // it would hide overruns
#else
  constexpr size_t kSmallest = 96 << 10;
  return bytes >= kSmallest && bytes <= kRegionBytes / 4;
#endif
}

void* HugePageHeap::Allocate(size_t bytes) {
  bytes = WholeLines(bytes);
  const MutexLock lock(mutex_);
  auto region = std::ranges::find_if(
      regions_, [&](const auto& entry) { return entry.second.HasGapFor(bytes); });
  if (region == regions_.end()) {
    std::byte* start = MapRegion();
    if (start == nullptr) return nullptr;
    region = regions_.try_emplace(start).first;
    region->second.Give(region->second.Take(kRegionBytes), kRegionBytes);
  }
  return region->first + region->second.Take(bytes);
}

void HugePageHeap::Free(void* memory, size_t bytes) {
  const MutexLock lock(mutex_);
  const auto region = std::prev(regions_.upper_bound(static_cast<std::byte*>(memory)));
  auto& [start, gaps] = *region;
  const size_t offset = static_cast<std::byte*>(memory) - start;
  const Gaps::Range gap = gaps.Give(offset, WholeLines(bytes));
  if (gap.end - gap.begin == kRegionBytes) {
    munmap(start, kRegionBytes);
    regions_.erase(region);
    return;
  }
  // Of the pages that it touched, those that lie within the gap.
  const size_t begin = std::max(RoundUp(gap.begin, kHugePage), offset / kHugePage * kHugePage);
  const size_t end = std::min(gap.end / kHugePage * kHugePage, RoundUp(offset + bytes, kHugePage));
  if (begin < end) madvise(start + begin, end - begin, MADV_DONTNEED);
}

}  // namespace opdock::internal
