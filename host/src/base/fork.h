// Keeping a runtime usable in the child of a fork, which has none of the parent's other threads.
#pragma once

#include <cstdint>
#include <memory>
#include <thread>

namespace opdock::internal {

// Rises in each child.
uint32_t ForkCount();

// A fork waits while one of these exists, so that it never copies a lock that a thread of ours
// holds.
class ForkBarrier {
 public:
  ForkBarrier();
  ForkBarrier(const ForkBarrier&) = delete;
  ForkBarrier& operator=(const ForkBarrier&) = delete;
  ~ForkBarrier();
};

// Lets forks pass the barriers of this thread, while it waits and holds no lock.
class ForkPause {
 public:
  ForkPause();
  ForkPause(const ForkPause&) = delete;
  ForkPause& operator=(const ForkPause&) = delete;
  ~ForkPause();
};

// A std::jthread that a child forgets instead of joining.
class BackgroundThread {
 public:
  BackgroundThread() = default;
  BackgroundThread(const BackgroundThread&) = delete;
  BackgroundThread& operator=(const BackgroundThread&) = delete;
  ~BackgroundThread() { Join(); }

  template <class Body>
  void Start(Body body) {
    Join();
    thread_ = std::make_unique<std::jthread>(std::move(body));
    fork_count_ = ForkCount();
  }
  // Whether this process started it, and has not joined it.
  bool is_started() const { return thread_ != nullptr && fork_count_ == ForkCount(); }
  // Requests a stop, and waits.
  void Join();

 private:
  std::unique_ptr<std::jthread> thread_;
  uint32_t fork_count_ = 0;
};

}  // namespace opdock::internal
