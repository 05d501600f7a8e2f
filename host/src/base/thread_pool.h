// The threads behind `parallel_for`.
//
// There is no barrier. The caller takes chunks too and waits only for chunks that a worker has
// begun, so a worker that is asleep, or has lost its core to another process, delays nobody.
// Chunks are dealt into one lane for each thread. A thread takes from the front of its own lane,
// which keeps repeated work in the same core's cache, and then steals from the backs of the others.
// With fewer chunks than threads, those without a lane steal, so any idle one can help.
//
// A cache line takes up to 400 ns from one core to another, so a lane is one line that has all that
// its thread needs: the chunks, the function, and the count of those that are done.
#pragma once

#include <opdock/plugin.h>

#include <array>
#include <atomic>
#include <vector>

#include "base/fork.h"

namespace opdock::internal {

// Thread-safe. Workers start with the first job of each process.
class ThreadPool {
 public:
  explicit ThreadPool(int size);  // counts the caller
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return size_; }

  // Spreads the chunks over `threads` threads. Workers are numbered below size().
  void ParallelFor(int threads, int64_t count, int64_t grain, od_chunk_fn chunk, void* context);

 private:
  // What ParallelFor was asked, with the items cut into places.
  struct Task {
    void Run(uint32_t place, int worker) const;

    od_chunk_fn chunk = nullptr;
    void* context = nullptr;
    int64_t count = 0;
    int64_t grain = 0;
    int64_t stride = 0;  // items for each place: a multiple of `grain`
  };

  struct alignas(64) Lane {
    // The places [first, last) that nobody has taken yet, packed so that one exchange takes one.
    std::atomic<uint64_t> range = 0;
    std::atomic<uint32_t> done = 0;  // by workers
    Task task;  // may be read only by the job's owner, or by a thread that holds one of the places
  };

  // Workers only read these fields, and the owner seldom changes them.
  struct alignas(64) Job {
    std::vector<Lane> lanes;
    std::atomic<int> lane_count = 0;
    std::atomic<int> threads = 0;  // workers with lower numbers may help
    std::atomic<bool> owner_sleeps = false;
    std::atomic<uint32_t> wakeups = 0;  // of the owner
    alignas(64) std::atomic<bool> in_use = false;
  };

  void StartWorkers();
  Job* AcquireJob();
  // Returns how many places it ran.
  static uint32_t Drain(Job& job, int worker);
  static void AwaitWorkers(Job& job, uint32_t places);
  void Work(int worker);

  const int size_;
  std::array<Job, 8> jobs_;                      // further concurrent callers work alone
  alignas(64) std::atomic<uint32_t> epoch_ = 0;  // rises with each job
  alignas(64) std::atomic<int> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  std::atomic<int64_t> started_in_ = -1;  // the ForkCount of the process that has the workers
  std::vector<BackgroundThread> workers_;
};

}  // namespace opdock::internal
