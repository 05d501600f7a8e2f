#include "base/fork.h"

#include <pthread.h>

#include <atomic>
#include <mutex>

namespace opdock::internal {
namespace {

// Forks happen to a process, so this state is the process's.
std::atomic<uint32_t> fork_count = 0;
std::mutex forking;  // held from before a fork until after it
int barriers = 0;    // guarded by `forking`

void BeforeFork() {
  for (forking.lock(); barriers > 0; forking.lock()) {
    forking.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

void InChild() {
  ++fork_count;
  forking.unlock();
}

[[maybe_unused]] const int kRegistered =
    pthread_atfork(BeforeFork, [] { forking.unlock(); }, InChild);

}  // namespace

uint32_t ForkCount() { return fork_count.load(std::memory_order_relaxed); }

ForkBarrier::ForkBarrier() {
  const std::lock_guard lock(forking);
  ++barriers;
}

ForkBarrier::~ForkBarrier() {
  const std::lock_guard lock(forking);
  --barriers;
}

void BackgroundThread::Join() {
  // Even detaching would touch a descriptor that the child may have given to a new thread.
  if (!is_started()) std::ignore = thread_.release();
  thread_.reset();
}

}  // namespace opdock::internal
