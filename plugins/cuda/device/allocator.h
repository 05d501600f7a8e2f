// The arena of one stream: it cuts a few large slabs of device memory into the blocks of tensors.
// It makes no CUDA call of its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <set>

namespace gpu {

// Thread-safe. A released block is reused at once, which the stream's order makes safe. A request
// takes the smallest gap that fits, and a release joins neighbouring gaps. So the gaps depend only
// on what is in use, and a run that repeats its requests gets the same addresses again.
class Allocator {
 public:
  static constexpr uint64_t kAlignment = 512;

  struct Source {
    std::function<void*(uint64_t bytes)> allocate;  // null if there is no memory left
    std::function<void(void* slab)> free;
  };

  // Unless it `shares_slabs`, each block is a slab, whose bounds a memory checker can see.
  Allocator(Source source, uint64_t limit, bool shares_slabs = true)
      : source_(std::move(source)), limit_(limit), shares_slabs_(shares_slabs) {}
  ~Allocator();

  // Null if the limit or the source refuses.
  void* Allocate(uint64_t bytes);
  void Release(void* block);
  // Gives the unused slabs back to the source. The stream must be idle.
  void Trim();

  uint64_t limit() const { return limit_; }
  uint64_t held() const;  // the bytes of all slabs

 private:
  // Small blocks have slabs of their own, so that one that lasts cannot split a large gap.
  enum class Pool : uint8_t { kSmall, kLarge };

  struct Block {
    std::byte* slab;
    uint64_t size;
    Pool pool;
    bool is_gap;
  };
  using Blocks = std::map<std::byte*, Block>;
  using Gap = std::tuple<Pool, uint64_t, std::byte*>;

  static Gap GapOf(Blocks::iterator block) {
    return {block->second.pool, block->second.size, block->first};
  }
  // Both give a gap that is no longer listed, or the end.
  Blocks::iterator TakeGap(Pool pool, uint64_t size);
  Blocks::iterator AddSlab(Pool pool, uint64_t size);

  const Source source_;
  const uint64_t limit_;
  const bool shares_slabs_;

  mutable std::mutex mutex_;  // guards the rest
  std::map<std::byte*, uint64_t> slabs_;
  uint64_t held_ = 0;
  Blocks blocks_;
  std::set<Gap> gaps_;
};

}  // namespace gpu
