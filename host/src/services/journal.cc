#include "services/journal.h"

#include <opdock/profile.h>

#include "base/errors.h"

namespace opdock::internal {
namespace {

constexpr size_t kMostFallbacks = 1000;
constexpr size_t kMostSwaps = 20;
constexpr size_t kMostSpans = 200'000;

}  // namespace

void Journal::AddFallback(const Fallback& fallback) {
  const std::lock_guard lock(mutex_);
  if (events_.fallbacks.size() < kMostFallbacks || events_.fallbacks.contains(fallback))
    ++events_.fallbacks[fallback];
}

void Journal::AddSwap(bool is_accepted, std::string line) {
  const std::lock_guard lock(mutex_);
  ++(is_accepted ? events_.swapped : events_.kept);
  events_.latest_swaps.push_back(std::move(line));
  if (events_.latest_swaps.size() > kMostSwaps) events_.latest_swaps.pop_front();
}

Journal::Events Journal::events() const {
  const std::lock_guard lock(mutex_);
  return events_;
}

void Journal::AddSpans(const std::filesystem::path& profile, std::vector<Span> spans) {
  std::unique_lock lock(mutex_);
  profile_ = profile;
  std::ranges::move(spans, std::back_inserter(spans_));
  is_full_ = spans_.size() >= kMostSpans;
  lock.unlock();
  // A server may never close its session.
  if (is_full_) WriteProfile();
}

void Journal::WriteProfile() noexcept {
  const std::lock_guard lock(mutex_);
  if (spans_.size() == spans_written_) return;
  spans_written_ = spans_.size();
  FreeStatus(Guard([&] {
    try {
      WriteTrace(spans_, profile_);
      Log(LogLevel::kNotice, fmt::format("profile written to {}", profile_.string()));
      const std::string table = CostliestNodes(spans_);
      for (size_t start = 0, end = 0; (end = table.find('\n', start)) != std::string::npos;
           start = end + 1) {
        Log(LogLevel::kNotice, std::string_view(table).substr(start, end - start));
      }
    } catch (const Error& error) {
      Log(LogLevel::kError, error.what());
    }
  }));
}

}  // namespace opdock::internal
