#include "packed_weights.h"

#include "cache_memory.h"

namespace tuned {

std::shared_ptr<const float> PackedStore::Get(const Key& key, int64_t floats,
                                              const std::function<void(float*)>& pack) {
  std::unique_lock lock(mutex_);
  if (std::shared_ptr<const float> shared = copies_[key].lock()) return shared;
  lock.unlock();

  const std::shared_ptr<float> copy = AllocateCache(load_, floats);
  if (copy == nullptr) return nullptr;
  pack(copy.get());

  lock.lock();
  if (copies_.size() >= next_sweep_) {
    std::erase_if(copies_, [](const auto& entry) { return entry.second.expired(); });
    next_sweep_ = 2 * copies_.size() + 16;
  }
  // Another caller may have packed the same weights meanwhile.
  if (std::shared_ptr<const float> shared = copies_[key].lock()) return shared;
  copies_[key] = copy;
  return copy;
}

}  // namespace tuned
