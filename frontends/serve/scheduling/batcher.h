// Gathers requests that can be joined into batches, and runs those on threads of its own.
#pragma once

#include <condition_variable>
#include <list>
#include <thread>

#include "serve/scheduling/runs.h"

namespace opdock::serve {

// A batch takes tasks until a thread is free and the batch is due: it is full, or its first task
// has waited for the model's timeout. Thread-safe. Destroying the batcher finishes all batches.
class Batcher {
 public:
  Batcher(int64_t threads, size_t capacity);
  ~Batcher();

  // The rows that the job would add to a batch, or 0 if it must run alone.
  static int64_t RowsOf(const Job& job);
  // Throws UNAVAILABLE if the queue is full.
  void Add(Task task);
  // From now on, no batch waits for more tasks.
  void Hurry();
  size_t waiting() const;

 private:
  struct Batch {
    std::vector<Task> tasks;
    int64_t rows = 0;
    Clock::time_point opened;
    Clock::time_point due;
  };

  // Nothing once the batcher stops and no batch is left.
  std::optional<Batch> Take();
  void Work();

  const size_t capacity_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  // These are guarded by `mutex_`.
  std::list<Batch> batches_;  // the oldest first
  size_t waiting_ = 0;        // tasks
  bool hurries_ = false;
  bool stops_ = false;

  std::vector<std::jthread> threads_;  // last, so that they end first
};

}  // namespace opdock::serve
