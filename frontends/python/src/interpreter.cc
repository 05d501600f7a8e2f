#include "interpreter.h"

#include <opdock/error.h>
#include <pthread.h>

#include <csignal>
#include <mutex>
#include <vector>

namespace nb = nanobind;

namespace opdock::python {
namespace {

struct Backlog {
  std::mutex mutex;
  std::vector<std::function<void()>> work;  // guarded by `mutex`
};
// Never destroyed: what is left at exit would need an interpreter.
Backlog& backlog = *new Backlog;  // NOLINT(bugprone-throwing-static-initialization)

// Only the main thread changes these.
unsigned long main_thread;
nb::handle get_handler;
nb::handle default_handler;
std::atomic<bool> interrupted;

void OnInterrupt(int signal) {
  PyErr_SetInterruptEx(signal);  // all that Python's own handler does
  interrupted = true;
}

// Python only notes a signal, and offers no way to see the note without the GIL.
class InterruptWatch {
 public:
  InterruptWatch() {
    interrupted = false;
    struct sigaction action = {};
    action.sa_handler = OnInterrupt;
    action.sa_flags = SA_ONSTACK;
    sigaction(SIGINT, &action, &previous_);
  }
  InterruptWatch(const InterruptWatch&) = delete;
  ~InterruptWatch() { sigaction(SIGINT, &previous_, nullptr); }

 private:
  struct sigaction previous_ = {};
};

void RaisePendingSignal() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace

void Defer(std::function<void()> work) {
  const std::lock_guard lock(backlog.mutex);
  backlog.work.push_back(std::move(work));
}

void RunDeferred() {
  std::vector<std::function<void()>> work;
  {
    const std::lock_guard lock(backlog.mutex);
    work.swap(backlog.work);
  }
  for (const std::function<void()>& item : work) item();
}

void CallInterruptibly(const std::function<void(const std::atomic<bool>*)>& work) {
  if (PyThread_get_thread_ident() != main_thread || !get_handler(SIGINT).is(default_handler)) {
    const Unlocked unlocked;
    return work(nullptr);
  }
  try {
    const InterruptWatch watch;
    RaisePendingSignal();
    const Unlocked unlocked;
    work(&interrupted);
  } catch (const Error&) {
    RaisePendingSignal();
    throw;
  }
}

void InitializeInterrupts() {
  main_thread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  // The module `signal` wraps these in a conversion to enums that takes longer than a small run.
  const nb::module_ signals = nb::module_::import_("_signal");
  get_handler = nb::getattr(signals, "getsignal").release();
  default_handler = nb::getattr(signals, "default_int_handler").release();
  pthread_atfork([] { backlog.mutex.lock(); }, [] { backlog.mutex.unlock(); },
                 [] {
                   backlog.mutex.unlock();
                   main_thread = PyThread_get_thread_ident();
                 });
}

}  // namespace opdock::python
