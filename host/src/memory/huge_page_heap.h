// Packs buffers of middling size into huge pages.
//
// Most weights are too small for a huge page of their own. On small pages, a product that streams
// them waits for the page tables and loses a tenth of its speed, and loading them takes a fault for
// every 4 KiB.
#pragma once

#include <cstddef>

#include "base/mutex.h"
#include "memory/gaps.h"

namespace opdock::internal {

inline constexpr size_t kHugePage = size_t{2} << 20U;

// It outlives what it has handed out. Thread-safe.
class HugePageHeap {
 public:
  HugePageHeap() = default;
  HugePageHeap(const HugePageHeap&) = delete;
  HugePageHeap& operator=(const HugePageHeap&) = delete;
  ~HugePageHeap();

  static bool Serves(size_t bytes);
  // Aligned to 64 bytes. Null if the system has no more.
  void* Allocate(size_t bytes);
  // Huge pages that are now empty go back to the system.
  void Free(void* memory, size_t bytes);

 private:
  Mutex mutex_;
  std::map<std::byte*, Gaps> regions_ OPDOCK_GUARDED_BY(mutex_);  // by their starts
};

}  // namespace opdock::internal
