// What the invariant steps of a session have made of its weights.
#pragma once

#include <map>

#include "passes/plan.h"

namespace opdock::internal {

// All plans and frames share one copy, and so do the kernels that pack it, which go by its stamp. A
// copy lives for as long as some frame holds it. Thread-safe.
class FoldedValues {
 public:
  using Outputs = std::shared_ptr<const std::vector<Tensor>>;
  using Key = std::vector<int64_t>;

  // For the step on inputs of these stamps and shapes.
  static Key KeyOf(const Step& step, std::span<const int64_t> inputs);

  Outputs Find(const Key& key) const;  // null if there are none
  // Returns what another frame has added meanwhile, or else these.
  Outputs Add(Key key, std::span<const Tensor> outputs);

 private:
  mutable Mutex mutex_;
  std::map<Key, std::weak_ptr<const std::vector<Tensor>>> values_ OPDOCK_GUARDED_BY(mutex_);
  size_t next_sweep_ OPDOCK_GUARDED_BY(mutex_) = 0;  // the size at which expired entries go
};

}  // namespace opdock::internal
