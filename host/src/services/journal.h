// What has happened in a runtime, for its status. All of it is bounded.
#pragma once

#include <deque>

#include "passes/work_graph.h"

namespace opdock::internal {

// Thread-safe.
class Journal {
 public:
  struct Events {
    std::map<FallbackNote, int64_t> fallbacks;  // with how many nodes of plans took each
    int64_t swapped = 0;
    int64_t kept = 0;
    std::deque<std::string> latest_swaps;  // their log lines
  };

  void AddFallback(const FallbackNote& fallback);
  void AddSwap(bool is_accepted, std::string line);
  Events events() const;

 private:
  mutable Mutex mutex_;
  Events events_ OPDOCK_GUARDED_BY(mutex_);
};

}  // namespace opdock::internal
