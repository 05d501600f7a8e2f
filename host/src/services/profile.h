// The trace that a config's `profile` asks for. It takes the first runs' spans, until it is full.
#pragma once

#include <opdock/session.h>

#include "base/mutex.h"

namespace opdock::internal {

// Thread-safe.
class Profile {
 public:
  ~Profile() { Write(); }

  bool is_full() const { return is_full_; }
  void Add(const std::filesystem::path& file, std::vector<Span> spans);
  // Writes the file and logs the costliest nodes, if there are new spans. Failure is logged.
  void Write() noexcept;

 private:
  void WriteLocked() noexcept OPDOCK_REQUIRES(mutex_);

  std::atomic<bool> is_full_ = false;
  Mutex mutex_;
  std::filesystem::path file_ OPDOCK_GUARDED_BY(mutex_);
  std::vector<Span> spans_ OPDOCK_GUARDED_BY(mutex_);
  size_t spans_written_ OPDOCK_GUARDED_BY(mutex_) = 0;
};

}  // namespace opdock::internal
