// Weights in the layout that a kernel's loops want, kept while the weights stay the same.
#pragma once

#include <opdock/plugin/call.hpp>

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

namespace tuned {

// Lets the instances of one node, of which each concurrent run has its own, share one copy.
// Thread-safe.
class PackedStore {
 public:
  // The weights' stamp, and three numbers that tell their layouts apart.
  using Key = std::array<uint64_t, 4>;

  explicit PackedStore(const od_load* load) : load_(load) {}

  // Null if there is no memory for it.
  std::shared_ptr<const float> Get(const Key& key, int64_t floats,
                                   const std::function<void(float*)>& pack);

 private:
  const od_load* load_;
  std::mutex mutex_;
  std::map<Key, std::weak_ptr<const float>> copies_;
  size_t next_sweep_ = 0;  // the size at which to drop the entries that have expired
};

// One kernel's copy. Weights are packed when they are seen for the second time, so neither training
// nor a first run pays for it. A kernel must give the same bits with and without the copy.
class PackedWeights {
 public:
  enum Layout : uint8_t { kTransposedPanels, kPairRows, kPairPanels, kBytePanels };

  explicit PackedWeights(PackedStore& store) : store_(&store) {}

  // At the start of each call.
  void See(od::Tensor weights) {
    const uint64_t stamp = od::Call::Stamp(weights);
    is_invariant_ = std::exchange(stamp_, stamp) == stamp;
    if (!is_invariant_) copy_.reset();
  }
  // Null if the kernel is to do without.
  template <class Pack>
  const float* Get(Layout layout, uint64_t rows, uint64_t cols, int64_t floats, const Pack& pack) {
    if (!is_invariant_) return nullptr;
    const PackedStore::Key key = {stamp_, layout, rows, cols};
    if (std::exchange(key_, key) != key) copy_ = store_->Get(key, floats, pack);
    return copy_.get();
  }

 private:
  PackedStore* store_;
  uint64_t stamp_ = 0;
  bool is_invariant_ = false;
  PackedStore::Key key_{};
  std::shared_ptr<const float> copy_;
};

}  // namespace tuned
