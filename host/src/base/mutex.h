// Mutexes whose use the compiler checks.
//
// A field that a mutex guards says so with OPDOCK_GUARDED_BY, and a function that needs the caller
// to hold one with OPDOCK_REQUIRES. Clang's -Wthread-safety, which scripts/lint turns on, then
// finds each access without the lock. It cannot see into the standard mutexes, hence these
// wrappers.
#pragma once

#include <cassert>
#include <condition_variable>
#include <mutex>
#include <shared_mutex>

#ifdef __clang__
#define OPDOCK_LOCKING(attribute) __attribute__((attribute))
#else
#define OPDOCK_LOCKING(attribute)
#endif
#define OPDOCK_GUARDED_BY(mutex) OPDOCK_LOCKING(guarded_by(mutex))
#define OPDOCK_REQUIRES(mutex) OPDOCK_LOCKING(requires_capability(mutex))

namespace opdock::internal {

class OPDOCK_LOCKING(capability("mutex")) Mutex {
 public:
  void lock() OPDOCK_LOCKING(acquire_capability()) { mutex_.lock(); }
  bool try_lock() OPDOCK_LOCKING(try_acquire_capability(true)) { return mutex_.try_lock(); }
  void unlock() OPDOCK_LOCKING(release_capability()) { mutex_.unlock(); }

 private:
  std::mutex mutex_;
};

class OPDOCK_LOCKING(capability("mutex")) SharedMutex {
 public:
  void lock() OPDOCK_LOCKING(acquire_capability()) { mutex_.lock(); }
  void unlock() OPDOCK_LOCKING(release_capability()) { mutex_.unlock(); }

 private:
  friend class ReaderLock;
  std::shared_mutex mutex_;
};

// For state that calls reach through plugins and callbacks, where the compiler cannot follow the
// lock. Such a function starts with AssertHeld, which a debug build checks.
class OPDOCK_LOCKING(capability("mutex")) RecursiveMutex {
 public:
  void lock() OPDOCK_LOCKING(acquire_capability()) {
    mutex_.lock();
    ++depth_;
  }
  bool try_lock() OPDOCK_LOCKING(try_acquire_capability(true)) {
    if (!mutex_.try_lock()) return false;
    ++depth_;
    return true;
  }
  void unlock() OPDOCK_LOCKING(release_capability()) {
    --depth_;
    mutex_.unlock();
  }
  void AssertHeld() const OPDOCK_LOCKING(assert_capability()) { assert(depth_ > 0); }

 private:
  std::recursive_mutex mutex_;
  int depth_ = 0;
};

// Holds any of the three for as long as it lives.
template <class AnyMutex>
class OPDOCK_LOCKING(scoped_lockable) MutexLock {
 public:
  explicit MutexLock(AnyMutex& mutex) OPDOCK_LOCKING(acquire_capability(mutex)) : mutex_(mutex) {
    mutex.lock();
  }
  // After a try_lock that succeeded.
  MutexLock(AnyMutex& mutex, std::adopt_lock_t /*tag*/) OPDOCK_REQUIRES(mutex) : mutex_(mutex) {}
  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;
  ~MutexLock() OPDOCK_LOCKING(release_capability()) { mutex_.unlock(); }

 private:
  AnyMutex& mutex_;
};

class OPDOCK_LOCKING(scoped_lockable) ReaderLock {
 public:
  explicit ReaderLock(SharedMutex& mutex) OPDOCK_LOCKING(acquire_shared_capability(mutex))
      : lock_(mutex.mutex_) {}
  ~ReaderLock() OPDOCK_LOCKING(release_capability()) = default;

 private:
  std::shared_lock<std::shared_mutex> lock_;
};

// Its waits take the Mutex itself, which the caller holds.
using ConditionVariable = std::condition_variable_any;

}  // namespace opdock::internal
