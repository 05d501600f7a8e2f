// The memory behind tensors, and the two caches that keep a warm run from calling malloc.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace opdock::internal {

class BufferPool;

// A counted block of memory. The elements follow the header, aligned to 64 bytes.
class alignas(64) Buffer {
 public:
  static Buffer* New(size_t bytes);  // with one reference

  void Retain() { references_.fetch_add(1, std::memory_order_relaxed); }
  void Release();
  bool is_unique() const { return references_.load(std::memory_order_acquire) == 1; }

  void* data() { return this + 1; }
  size_t capacity() const { return capacity_; }

  // Whether the program got a writable pointer to it, which it may use at any later time.
  std::atomic<bool> is_exposed = false;
  // Keeps alive the strings or records that the elements point to.
  std::shared_ptr<void> pointees;

 private:
  friend class BufferPool;
  friend class BufferCache;

  explicit Buffer(size_t capacity) : capacity_(capacity) {}
  void Free();

  std::atomic<int32_t> references_ = 1;
  size_t capacity_;
  std::weak_ptr<BufferPool> home_;  // where a large buffer returns to
};

// A session's idle large buffers, which spare a run the page faults of fresh memory. A request that
// finds no fit first frees stale buffers, and all but 128 MiB of the rest, so the total stays near
// the peak in use. Thread-safe.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  BufferPool() = default;
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;
  ~BufferPool();

  Buffer* Take(size_t bytes);
  void Give(Buffer* buffer);

 private:
  struct Idle {
    Buffer* buffer;
    uint64_t since;  // the value of `takes_` when it came back
  };

  std::mutex mutex_;
  std::vector<Idle> idle_;  // oldest first
  uint64_t takes_ = 0;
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
