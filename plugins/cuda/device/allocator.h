// A caching, stream-ordered allocator with a limit. It makes no CUDA call of its own.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <unordered_map>
#include <vector>

namespace gpu {

// Thread-safe. A released block is reused only on the stream that released it, whose order makes
// that safe without a wait. Of the blocks that fit, the lowest is taken, so a run that repeats its
// requests gets the same addresses again, and can be replayed.
class Allocator {
 public:
  struct Source {
    std::function<void*(uint64_t bytes)> allocate;  // null if there is no memory left
    std::function<void(void* block)> free;
  };

  Allocator(Source source, uint64_t limit) : source_(std::move(source)), limit_(limit) {}
  ~Allocator();

  // A request's size class, which wastes at most an eighth beyond the smallest, 512 bytes.
  static uint64_t RoundUp(uint64_t bytes);

  // Null if the limit or the source refuses.
  void* Allocate(const void* stream, uint64_t bytes);
  void Release(const void* stream, void* block);
  // Gives a stream's cached blocks back to the source. The stream must be idle.
  void Trim(const void* stream);

  uint64_t limit() const { return limit_; }
  uint64_t held() const;  // in use or cached

 private:
  const Source source_;
  const uint64_t limit_;

  mutable std::mutex mutex_;  // guards the rest
  uint64_t held_ = 0;
  std::unordered_map<void*, uint64_t> sizes_;
  std::map<std::pair<const void*, uint64_t>, std::vector<void*>> cached_;  // heaps, lowest on top
};

}  // namespace gpu
