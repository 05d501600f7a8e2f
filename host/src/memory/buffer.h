// The memory behind tensors, and the two caches that keep a warm run from calling malloc.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "memory/memory_budget.h"

namespace opdock::internal {

class BufferPool;
class Device;

// A counted block of memory: the host's own, which follows the header, aligned to 64 bytes; a
// device's; or the program's.
class alignas(64) Buffer {
 public:
  // Each has one reference.
  static Buffer* New(size_t bytes, const std::shared_ptr<MemoryBudget>& budget = nullptr);
  static Buffer* OnDevice(Device& device, size_t bytes);  // needs the device's turn
  static Buffer* Borrow(const void* data, std::shared_ptr<void> owner);

  // A header for memory that its maker provides anew for each use, as an arena does. It is
  // *pinned*: it outlives its references until Unpin.
  static Buffer* NewPinned();
  bool is_idle() const { return references_.load(std::memory_order_acquire) == kPinned; }
  // Gives an idle header these elements, and one reference.
  void Occupy(void* data) {
    assert(is_idle());
    Forget();
    data_ = data;
    references_.store(kPinned + 1, std::memory_order_relaxed);
  }
  void Unpin();

  void Retain() { references_.fetch_add(1, std::memory_order_relaxed); }
  void Release();
  bool is_unique() const { return (references_.load(std::memory_order_acquire) & ~kPinned) == 1; }
  // Whether the caller's reference is enough to write the elements. If so, they count as changed.
  bool BeginWrite() {
    if (!is_unique() || is_borrowed_) return false;
    Forget();
    return true;
  }

  void* data() const { return data_; }           // on a device, its handle
  size_t capacity() const { return capacity_; }  // 0 unless the memory is the host's own
  Device* device() const { return device_; }
  int32_t device_number() const { return device_number_; }  // as od_tensor gives it

  const std::shared_ptr<MemoryBudget>& budget() const { return budget_; }  // may be null

  // See `tensor_stamp` in od_host.
  uint64_t Stamp() {
    const uint64_t stamp = stamp_.load(std::memory_order_relaxed);
    return stamp != 0 && !is_exposed.load(std::memory_order_relaxed) ? stamp : NewStamp();
  }

  // The same elements in another memory, where null is the host's. Copies go at the next write.
  Buffer* FindCopy(const Device* device) const;
  void AddCopy(Buffer& copy);

  // Whether the program got a writable pointer to it, which it may use between any two runs.
  std::atomic<bool> is_exposed = false;
  // Keeps alive the strings or records that the elements point to, or the memory's owner.
  std::shared_ptr<void> pointees;

 private:
  friend class BufferPool;
  friend class BufferCache;

  static constexpr uint32_t kPinned = 1U << 31U;  // a bit of `references_`

  explicit Buffer(size_t capacity) : capacity_(capacity), data_(this + 1) {}
  uint64_t NewStamp();
  void Forget() {
    stamp_.store(0, std::memory_order_relaxed);
    if (first_copy_.load(std::memory_order_relaxed) != nullptr) DropCopies();
  }
  void DropCopies();
  void Clear();  // for its next use
  void Free();

  std::atomic<uint32_t> references_ = 1;
  int32_t device_number_ = 0;
  size_t capacity_;
  void* data_;
  std::atomic<uint64_t> stamp_ = 0;
  std::atomic<Buffer*> first_copy_ = nullptr;
  Buffer* next_copy_ = nullptr;  // of the same original
  Device* device_ = nullptr;
  size_t device_bytes_ = 0;
  bool is_borrowed_ = false;
  std::weak_ptr<BufferPool> home_;  // where a large buffer returns to
  std::shared_ptr<MemoryBudget> budget_;
};

// A session's idle large buffers, which spare a run the page faults of fresh memory. A request that
// finds no fit first frees stale buffers, and all but 128 MiB of the rest, so the total stays near
// the peak in use. Thread-safe.
class BufferPool final : public std::enable_shared_from_this<BufferPool>, public IdleMemory {
 public:
  static constexpr size_t kWorthReturning = 1 << 20;  // idle bytes, to the system

  explicit BufferPool(std::shared_ptr<MemoryBudget> budget);
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;
  ~BufferPool();

  Buffer* Take(size_t bytes);
  void Give(Buffer* buffer);
  void DropIdle() override;
  const std::shared_ptr<MemoryBudget>& budget() const { return budget_; }

 private:
  struct Idle {
    Buffer* buffer;
    uint64_t since;  // the value of `takes_` when it came back
  };

  Buffer* TakeIdle(size_t bytes);  // null if none fits
  void FreeSurplus() OPDOCK_REQUIRES(mutex_);

  const std::shared_ptr<MemoryBudget> budget_;
  Mutex mutex_;
  std::vector<Idle> idle_ OPDOCK_GUARDED_BY(mutex_);  // oldest first
  uint64_t takes_ OPDOCK_GUARDED_BY(mutex_) = 0;
};

// One run's idle small buffers, by size class. The last one given is the first one taken, while it
// is still in the processor's cache. Not thread-safe.
class BufferCache {
 public:
  explicit BufferCache(BufferPool& pool) : pool_(pool) {}
  BufferCache(const BufferCache&) = delete;
  BufferCache& operator=(const BufferCache&) = delete;
  ~BufferCache();

  Buffer* Take(size_t bytes);
  // Drops one reference, and keeps the buffer if that was the last.
  void Give(Buffer* buffer);
  BufferPool& pool() const { return pool_; }
  const std::shared_ptr<MemoryBudget>& budget() const { return pool_.budget(); }

 private:
  static constexpr int kSmallestShift = 6;
  static constexpr int kLargestShift = 16;

  struct SizeClass {
    std::vector<Buffer*> idle;
    size_t lent = 0;  // bounds `idle`, should buffers made elsewhere keep ending up here
  };

  BufferPool& pool_;
  std::array<SizeClass, kLargestShift + 1> classes_;
};

}  // namespace opdock::internal
