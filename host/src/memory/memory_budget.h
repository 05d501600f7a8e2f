// Counts the host memory that a runtime holds, against its limit.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <set>

#include "base/mutex.h"
#include "memory/huge_page_heap.h"

namespace opdock::internal {

// Something that holds memory only to save time.
class IdleMemory {
 public:
  // These may be called on any thread, also on one that is allocating through this very object.
  virtual void DropIdle() = 0;
  // The last resort: what takes long to make again.
  virtual void DropPlans() {}

 protected:
  ~IdleMemory() = default;
};

// Thread-safe.
class MemoryBudget {
 public:
  explicit MemoryBudget(size_t limit) : limit_(limit) {}

  // At the limit, idle memory goes first. Throws RESOURCE_EXHAUSTED if that is not enough.
  void Charge(size_t bytes);
  void Refund(size_t bytes) {
    assert(bytes <= used_);
    used_.fetch_sub(bytes, std::memory_order_relaxed);
  }

  void Add(IdleMemory& holder);
  void Remove(IdleMemory& holder);

  size_t used() const { return used_; }
  size_t peak() const { return peak_; }
  size_t limit() const { return limit_; }
  void set_limit(size_t limit) { limit_ = limit; }

  // For the buffers that count against this budget.
  HugePageHeap& heap() { return heap_; }

 private:
  bool TryCharge(size_t bytes);

  std::atomic<size_t> limit_;
  std::atomic<size_t> used_ = 0;
  std::atomic<size_t> peak_ = 0;
  HugePageHeap heap_;
  Mutex mutex_;
  std::set<IdleMemory*> holders_ OPDOCK_GUARDED_BY(mutex_);
};

// Stands for memory that is not a tensor's, for as long as it lives. Not thread-safe.
class MemoryCharge {
 public:
  explicit MemoryCharge(std::shared_ptr<MemoryBudget> budget, size_t bytes = 0)
      : budget_(std::move(budget)) {
    Add(bytes);
  }
  MemoryCharge(const MemoryCharge&) = delete;
  MemoryCharge& operator=(const MemoryCharge&) = delete;
  ~MemoryCharge() { budget_->Refund(bytes_); }

  void Add(size_t bytes) {
    budget_->Charge(bytes);
    bytes_ += bytes;
  }
  void Remove(size_t bytes) {
    budget_->Refund(bytes);
    bytes_ -= bytes;
  }
  void Set(size_t bytes) {
    if (bytes > bytes_) return Add(bytes - bytes_);
    Remove(bytes_ - bytes);
  }

 private:
  std::shared_ptr<MemoryBudget> budget_;
  size_t bytes_ = 0;
};

}  // namespace opdock::internal
