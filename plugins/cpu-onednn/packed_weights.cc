#include "packed_weights.h"

namespace tuned {

std::shared_ptr<const float> PackedStore::Get(const Key& key, int64_t floats,
                                              const std::function<void(float*)>& pack) {
  std::unique_lock lock(mutex_);
  if (std::shared_ptr<const float> shared = copies_[key].lock()) return shared;
  lock.unlock();

  const size_t bytes = floats * sizeof(float);
  void* memory = nullptr;
  if (od_status* full = od::Host().allocate_cache(load_, bytes, &memory)) {
    od::Host().free_status(full);
    return nullptr;
  }
  const std::shared_ptr<float> copy(
      static_cast<float*>(memory),
      [load = load_, bytes](float* owned) { od::Host().release_cache(load, owned, bytes); });
  pack(copy.get());

  lock.lock();
  if (copies_.size() >= next_sweep_) {
    std::erase_if(copies_, [](const auto& entry) { return entry.second.expired(); });
    next_sweep_ = 2 * copies_.size() + 16;
  }
  copies_[key] = copy;
  return copy;
}

}  // namespace tuned
