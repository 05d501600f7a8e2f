#include "base/fork.h"

#include <pthread.h>

#include <atomic>

#include "base/mutex.h"

namespace opdock::internal {
namespace {

// Forks happen to a process, so this state is the process's.
std::atomic<uint32_t> fork_count = 0;
Mutex forking;  // held from before a fork until after it
int barriers OPDOCK_GUARDED_BY(forking) = 0;
thread_local int own_barriers = 0;

void BeforeFork() OPDOCK_LOCKING(acquire_capability(forking)) {
  forking.lock();
  while (barriers > 0) {
    forking.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    forking.lock();
  }
}

void InParent() OPDOCK_LOCKING(release_capability(forking)) { forking.unlock(); }

void InChild() OPDOCK_LOCKING(release_capability(forking)) {
  ++fork_count;
  forking.unlock();
}

[[maybe_unused]] const int kRegistered = pthread_atfork(BeforeFork, InParent, InChild);

}  // namespace

uint32_t ForkCount() { return fork_count.load(std::memory_order_relaxed); }

ForkBarrier::ForkBarrier() {
  const MutexLock lock(forking);
  ++barriers;
  ++own_barriers;
}

ForkBarrier::~ForkBarrier() {
  const MutexLock lock(forking);
  assert(barriers > 0);
  --barriers;
  --own_barriers;
}

ForkPause::ForkPause() {
  const MutexLock lock(forking);
  barriers -= own_barriers;
}

ForkPause::~ForkPause() {
  const MutexLock lock(forking);
  barriers += own_barriers;
}

void BackgroundThread::Join() {
  // Even detaching would touch a descriptor that the child may have given to a new thread.
  if (!is_started()) std::ignore = thread_.release();
  thread_.reset();
}

}  // namespace opdock::internal
