// Living with the interpreter: its lock and its signals.
//
// The host never waits for the GIL. It may hold a lock of its own, which the GIL's holder wants.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <atomic>
#include <functional>

namespace opdock::python {

// Leaves work that needs the GIL for later. Any thread may call it.
void Defer(std::function<void()> work);
// Does that work, in order. Needs the GIL.
void RunDeferred();

// Runs the deferred work as it ends, so that a call lets go of its arrays even if it fails.
struct RunsDeferred {
  ~RunsDeferred() { RunDeferred(); }
};

// Makes a call of Python's C API that may take the GIL. Once the interpreter has ended, that would
// unwind a daemon thread through destructors that need it, so the thread is parked instead.
template <class Call>
void CallOrPark(const Call& call) {
  struct Parking {
    ~Parking() {
      while (!has_returned) pause();
    }
    bool has_returned = false;
  } parking;
  call();
  parking.has_returned = true;
}

// Releases the GIL while it lives.
class Unlocked {
 public:
  Unlocked() : state_(PyEval_SaveThread()) {}
  Unlocked(const Unlocked&) = delete;
  // Under noexcept the compiler may end the process without parking the thread.
  ~Unlocked() noexcept(false) {
    CallOrPark([this] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_;
};

// Calls `work` without the GIL. It gets a flag that Ctrl-C sets, or null where Ctrl-C is not to
// stop it: outside the main thread, and if the program handles SIGINT itself.
void CallInterruptibly(const std::function<void(const std::atomic<bool>* cancel)>& work);

void InitializeInterrupts();

}  // namespace opdock::python
