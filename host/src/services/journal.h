// What has happened in a runtime, for its status and its profile. All of it is bounded.
#pragma once

#include <opdock/session.h>

#include <deque>
#include <mutex>

namespace opdock::internal {

// Thread-safe.
class Journal {
 public:
  struct Fallback {
    std::string op;
    std::string plugin;  // that runs it instead
    std::string reason;
    auto operator<=>(const Fallback& other) const = default;
  };
  struct Events {
    std::map<Fallback, int64_t> fallbacks;  // with how many nodes of plans took each
    int64_t swapped = 0;
    int64_t kept = 0;
    std::deque<std::string> latest_swaps;  // their log lines
  };

  Journal() = default;
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal() { WriteProfile(); }

  // Returns the new plan's number, from 1.
  uint64_t CountPlan() { return ++plans_; }
  uint64_t plan_count() const { return plans_; }

  void AddFallback(const Fallback& fallback);
  void AddSwap(bool is_accepted, std::string line);
  Events events() const;

  // The profile takes the first runs' spans, until it is full.
  bool WantsSpans() const { return !is_full_; }
  void AddSpans(const std::filesystem::path& profile, std::vector<Span> spans);
  // Writes the file and logs the costliest nodes, if there are new spans. Failure is logged.
  void WriteProfile() noexcept;

 private:
  std::atomic<uint64_t> plans_ = 0;
  std::atomic<bool> is_full_ = false;
  mutable std::mutex mutex_;
  Events events_;
  std::filesystem::path profile_;
  std::vector<Span> spans_;
  size_t spans_written_ = 0;
};

}  // namespace opdock::internal
