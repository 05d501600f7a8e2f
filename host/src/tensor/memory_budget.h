// Counts the host memory that a runtime holds, against its limit.
#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>
#include <set>

namespace opdock::internal {

// Something that holds memory only to save time.
class IdleMemory {
 public:
  // May be called on any thread, also on one that is allocating through this very object.
  virtual void DropIdle() = 0;

 protected:
  ~IdleMemory() = default;
};

// Thread-safe.
class MemoryBudget {
 public:
  explicit MemoryBudget(size_t limit) : limit_(limit) {}

  // At the limit, idle memory goes first. Throws RESOURCE_EXHAUSTED if that is not enough.
  void Charge(size_t bytes);
  void Refund(size_t bytes) { used_.fetch_sub(bytes, std::memory_order_relaxed); }

  void Add(IdleMemory& holder);
  void Remove(IdleMemory& holder);

  size_t used() const { return used_; }
  size_t peak() const { return peak_; }
  size_t limit() const { return limit_; }
  void set_limit(size_t limit) { limit_ = limit; }

 private:
  bool TryCharge(size_t bytes);

  std::atomic<size_t> limit_;
  std::atomic<size_t> used_ = 0;
  std::atomic<size_t> peak_ = 0;
  std::mutex mutex_;
  std::set<IdleMemory*> holders_;
};

}  // namespace opdock::internal
