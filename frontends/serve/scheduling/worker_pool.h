#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <thread>
#include <vector>

#include "serve/core/status.h"

namespace opdock::serve {

[[noreturn]] inline void FailAsQueueIsFull(size_t capacity) {
  Fail(Code::kUnavailable,
       "{} requests are waiting already; try again later, or raise --max_queued_requests",
       capacity);
}

// Threads that take tasks in their order of arrival. Destroying the pool finishes all tasks.
class WorkerPool {
 public:
  WorkerPool(int64_t threads, size_t capacity) : capacity_(capacity) {
    while (std::ssize(threads_) < threads) {
      threads_.emplace_back([this](const std::stop_token& stop) {
        while (const std::function<void()> task = Take(stop)) task();
      });
    }
  }

  // Throws UNAVAILABLE if the queue is full. The task must not throw.
  void Add(std::function<void()> task) {
    {
      const std::lock_guard lock(mutex_);
      if (tasks_.size() >= capacity_) FailAsQueueIsFull(capacity_);
      tasks_.push_back(std::move(task));
    }
    has_tasks_.notify_one();
  }

  size_t waiting() const {
    const std::lock_guard lock(mutex_);
    return tasks_.size();
  }

 private:
  // Empty once the pool stops and no task is left.
  std::function<void()> Take(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    if (!has_tasks_.wait(lock, stop, [this] { return !tasks_.empty(); })) return nullptr;
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
  }

  const size_t capacity_;
  mutable std::mutex mutex_;
  std::condition_variable_any has_tasks_;
  std::deque<std::function<void()>> tasks_;  // guarded by `mutex_`
  std::vector<std::jthread> threads_;        // last, so that they end first
};

}  // namespace opdock::serve
