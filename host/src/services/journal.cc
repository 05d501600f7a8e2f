#include "services/journal.h"

namespace opdock::internal {
namespace {

constexpr size_t kMostFallbacks = 1000;
constexpr size_t kMostSwaps = 20;

}  // namespace

void Journal::AddFallback(const FallbackNote& fallback) {
  const MutexLock lock(mutex_);
  if (events_.fallbacks.size() < kMostFallbacks || events_.fallbacks.contains(fallback))
    ++events_.fallbacks[fallback];
}

void Journal::AddSwap(bool is_accepted, std::string line) {
  const MutexLock lock(mutex_);
  if (is_accepted) ++events_.swapped;
  if (!is_accepted) ++events_.kept;
  events_.latest_swaps.push_back(std::move(line));
  if (events_.latest_swaps.size() > kMostSwaps) events_.latest_swaps.pop_front();
}

Journal::Events Journal::events() const {
  const MutexLock lock(mutex_);
  return events_;
}

}  // namespace opdock::internal
