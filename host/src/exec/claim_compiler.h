// What a claim's `compile` has made, for the last few shapes.
#pragma once

#include <list>

#include "passes/plan.h"

namespace opdock::internal {

struct RunContext;

// One serves all frames of a plan. Thread-safe.
class ClaimCompiler {
 public:
  struct Compiled {
    std::vector<int64_t> key;
    std::vector<Tensor> constants;  // that the plugin was shown, and may keep pointers into
    std::shared_ptr<void> result;   // the plugin's; after the constants, so that it goes first
    std::optional<Error> failure;
  };

  explicit ClaimCompiler(const Step& step) : step_(step) {}

  // Compiles at most once for equal shapes and frozen values. `last` is what the caller got before.
  std::shared_ptr<const Compiled> For(RunContext& run, std::span<const Tensor> slots,
                                      const std::shared_ptr<const Compiled>& last);

 private:
  // Calls `visit` with each number that tells these inputs from others.
  template <class Visit>
  void VisitKey(std::span<const Tensor> slots, const Visit& visit) const;
  std::shared_ptr<Compiled> Compile(RunContext& run, std::span<const Tensor> slots);

  const Step& step_;
  // Whether some shape inside depends on small indices that are not frozen, as Reshape's does.
  std::atomic<bool> needs_indices_ = false;
  Mutex mutex_;
  std::list<std::shared_ptr<const Compiled>> recent_ OPDOCK_GUARDED_BY(mutex_);  // latest first
};

}  // namespace opdock::internal
