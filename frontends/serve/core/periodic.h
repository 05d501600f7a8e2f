#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <thread>

namespace opdock::serve {

// Calls `action` on a new thread, with a pause before each call, until the thread is destroyed.
inline std::jthread Periodically(std::chrono::milliseconds pause, std::function<void()> action) {
  return std::jthread([pause, action = std::move(action)](const std::stop_token& stop) {
    std::mutex mutex;
    std::condition_variable_any sleeper;
    std::unique_lock lock(mutex);
    while (!sleeper.wait_for(lock, stop, pause, [&] { return stop.stop_requested(); })) action();
  });
}

}  // namespace opdock::serve
