#include "exec/restore_gate.h"

#include <utility>

#include "exec/run_context.h"

namespace opdock::internal {

void RestoreGate::Pass::Enter() {
  if (restores_) {
    gate_.EnterToRestore(run_);
  } else {
    gate_.EnterToRun(run_);
  }
  is_inside_ = true;
}

void RestoreGate::Pass::Leave() {
  if (!std::exchange(is_inside_, false)) return;
  if (restores_) {
    const MutexLock lock(gate_.mutex_);
    gate_.Reopen();
    turn_at_leaving_ = gate_.turn_;
  } else {
    turn_at_leaving_ = gate_.turn_;
    gate_.LeaveAfterRun();
  }
}

bool RestoreGate::Pass::Reenter() {
  Enter();
  return gate_.turn_ != turn_at_leaving_;
}

template <class Ready>
void RestoreGate::Await(const RunContext& run, const Ready& ready) {
  // Whoever cancels the run cannot wake us.
  while (!changed_.wait_for(mutex_, std::chrono::milliseconds(10), ready)) run.CheckAlive();
}

void RestoreGate::EnterToRun(const RunContext& run) {
  // Each side announces itself before it looks for the other, so at least one sees the other.
  ++runs_inside_;
  if (!is_closed_) return;

  const MutexLock lock(mutex_);
  if (!is_closed_) return;
  --runs_inside_;
  ++runs_waiting_;
  changed_.notify_all();
  const uint64_t turn = turn_;
  try {
    Await(run, [&] { return turn_ != turn; });
  } catch (...) {
    --runs_waiting_;
    throw;
  }
}

void RestoreGate::LeaveAfterRun() {
  if (--runs_inside_ > 0 || !is_closed_) return;
  const MutexLock lock(mutex_);
  changed_.notify_all();
}

void RestoreGate::EnterToRestore(const RunContext& run) {
  const MutexLock lock(mutex_);
  Await(run, [&] { return !is_closed_; });
  is_closed_ = true;
  try {
    Await(run, [&] { return runs_inside_ == 0; });
  } catch (...) {
    Reopen();
    throw;
  }
}

void RestoreGate::Reopen() {
  assert(is_closed_);
  runs_inside_ += std::exchange(runs_waiting_, 0);
  ++turn_;
  is_closed_ = false;
  changed_.notify_all();
}

}  // namespace opdock::internal
