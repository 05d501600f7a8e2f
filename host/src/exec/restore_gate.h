// Keeps a restore apart from a session's other runs, so that each sees the state from before it or
// from after it.
//
// This is a reader-writer lock with two additions: a wait ends when its run is cancelled, and the
// two sides take turns. A restore holds back later runs, and lets all of them in before the next
// restore. A run that meets no restore takes no lock.
#pragma once

#include <atomic>

#include "base/mutex.h"

namespace opdock::internal {

struct RunContext;

// Thread-safe.
class RestoreGate {
 public:
  // A run's way through the gate.
  class Pass {
   public:
    Pass(RestoreGate& gate, const RunContext& run, bool restores)
        : gate_(gate), run_(run), restores_(restores) {
      Enter();
    }
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    ~Pass() { Leave(); }

    // A run that waits for another steps out, or a restore would hold up both for ever.
    void Leave();
    // Returns whether a restore has run since Leave.
    bool Reenter();

   private:
    void Enter();

    RestoreGate& gate_;
    const RunContext& run_;
    const bool restores_;
    bool is_inside_ = false;
    uint64_t turn_at_leaving_ = 0;
  };

 private:
  void EnterToRun(const RunContext& run);
  void LeaveAfterRun();
  void EnterToRestore(const RunContext& run);
  void Reopen() OPDOCK_REQUIRES(mutex_);
  // Throws if the run is cancelled or past its deadline first.
  template <class Ready>
  void Await(const RunContext& run, const Ready& ready) OPDOCK_REQUIRES(mutex_);

  std::atomic<int> runs_inside_ = 0;
  std::atomic<bool> is_closed_ = false;  // a restore is inside, or waits for the runs to leave
  std::atomic<uint64_t> turn_ = 0;       // rises each time that the gate reopens
  Mutex mutex_;
  ConditionVariable changed_;
  int runs_waiting_ OPDOCK_GUARDED_BY(mutex_) = 0;
};

}  // namespace opdock::internal
