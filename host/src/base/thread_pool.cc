#include "base/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cassert>
#include <chrono>
#include <climits>
#include <optional>
#include <span>
#include <system_error>

#include "base/errors.h"
#include "base/float_mode.h"

namespace opdock::internal {
namespace {

// Long enough to bridge the small ops between two parallel ones; waking a sleeper costs more.
constexpr std::chrono::microseconds kSpinTime{200};
constexpr int64_t kMostPlaces = 1 << 20;

// std::atomic::wait would spin once more, and hashes unrelated waiters together.
void SleepWhile(std::atomic<uint32_t>& word, uint32_t value) {
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, nullptr, nullptr, 0);
}

void WakeAll(std::atomic<uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Polls for a while, and returns whether `ready` came true.
template <class Ready>
bool Spin(const Ready& ready, bool yields) {
  constexpr int kPollsInRound = 256;  // a few microseconds
  std::optional<std::chrono::steady_clock::time_point> deadline;
  while (true) {
    for (int i = 0; i < kPollsInRound; ++i) {
      if (ready()) return true;
      Pause();
    }
    if (yields) std::this_thread::yield();
    const auto now = std::chrono::steady_clock::now();
    if (!deadline) deadline = now + kSpinTime;
    if (now >= *deadline) return false;
  }
}

// A store would take the line from the cores that read it, even if it changed nothing.
void Update(std::atomic<int>& field, int value) {
  if (field.load(std::memory_order_relaxed) != value) field.store(value, std::memory_order_relaxed);
}

// A chunk's context is mostly a closure on its owner's stack, whose pointers lead to the frames
// around it. Fetching those together spares a worker one slow miss after another.
void PrefetchAround(const void* context) {
  constexpr int kLinesAbove = 16;
  for (int line = -2; line < kLinesAbove; ++line)
    __builtin_prefetch(static_cast<const char*>(context) + ptrdiff_t{64} * line);
}

uint64_t Pack(uint64_t first, uint64_t last) { return first << 32U | last; }

bool IsEmpty(const std::atomic<uint64_t>& lane) {
  const uint64_t range = lane.load(std::memory_order_relaxed);
  return range >> 32U == static_cast<uint32_t>(range);
}

std::optional<uint32_t> Take(std::atomic<uint64_t>& lane, bool from_front) {
  uint64_t range = lane.load(std::memory_order_relaxed);
  while (true) {
    const auto first = static_cast<uint32_t>(range >> 32U);
    const auto last = static_cast<uint32_t>(range);
    if (first == last) return std::nullopt;
    const uint64_t rest = from_front ? Pack(first + 1, last) : Pack(first, last - 1);
    if (lane.compare_exchange_weak(range, rest, std::memory_order_acquire)) {
      return from_front ? first : last - 1;
    }
  }
}

void RunChunks(od_chunk_fn chunk, void* context, int64_t begin, int64_t end, int64_t grain,
               int worker) {
  for (; end - begin > grain; begin += grain) chunk(context, begin, begin + grain, worker);
  chunk(context, begin, end, worker);
}

}  // namespace

ThreadPool::ThreadPool(int size) : size_(size), workers_(size - 1) {
  for (Job& job : jobs_) job.lanes = std::vector<Lane>(size);
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++epoch_;
  WakeAll(epoch_);
  workers_.clear();
}

void ThreadPool::StartWorkers() {
  int worker = 1;
  try {
    for (; worker < size_; ++worker) workers_[worker - 1].Start([this, worker] { Work(worker); });
  } catch (const std::system_error& error) {
    Log(LogLevel::kWarning,
        fmt::format("only {} of {} threads could start: {}", worker, size_, error.what()));
  }
}

ThreadPool::Job* ThreadPool::AcquireJob() {
  const int64_t process = ForkCount();
  if (started_in_.load(std::memory_order_relaxed) != process &&
      started_in_.exchange(process) != process)
    StartWorkers();
  for (Job& job : jobs_) {
    if (!job.in_use.exchange(true, std::memory_order_acquire)) return &job;
  }
  return nullptr;
}

void ThreadPool::ParallelFor(int threads, int64_t count, int64_t grain, od_chunk_fn chunk,
                             void* context) {
  if (count <= 0) return;
  grain = std::max<int64_t>(grain, 1);
  assert(threads <= size_);
  const bool is_worth_sharing = threads > 1 && count > grain;
  Job* job = is_worth_sharing ? AcquireJob() : nullptr;
  if (job == nullptr) return RunChunks(chunk, context, 0, count, grain, 0);

  const int64_t stride = grain * ((count - 1) / grain / kMostPlaces + 1);
  const int64_t places = (count - 1) / stride + 1;
  const int lanes = static_cast<int>(std::min<int64_t>(threads, places));
  Update(job->lane_count, lanes);
  Update(job->threads, threads);
  for (int i = lanes; i-- > 0;) {
    Lane& lane = job->lanes[i];
    lane.task = {chunk, context, count, grain, stride};
    lane.done.store(0, std::memory_order_relaxed);
    lane.range.store(Pack(places * i / lanes, places * (i + 1) / lanes), std::memory_order_release);
  }
  ++epoch_;
  if (sleepers_ > 0) WakeAll(epoch_);

  AwaitWorkers(*job, static_cast<uint32_t>(places) - Drain(*job, 0));
  job->in_use.store(false, std::memory_order_release);
}

void ThreadPool::AwaitWorkers(Job& job, uint32_t places) {
  const std::span lanes(job.lanes.data(), job.lane_count.load(std::memory_order_relaxed));
  const auto are_done = [&] {
    uint32_t done = 0;
    for (const Lane& lane : lanes) done += lane.done;
    return done == places;
  };
  if (places == 0 || Spin(are_done, /*yields=*/false)) return;
  job.owner_sleeps = true;
  for (uint32_t seen = job.wakeups; !are_done(); seen = job.wakeups) SleepWhile(job.wakeups, seen);
  job.owner_sleeps = false;
}

void ThreadPool::Task::Run(uint32_t place, int worker) const {
  const int64_t begin = place * stride;
  RunChunks(chunk, context, begin, begin + std::min(stride, count - begin), grain, worker);
}

uint32_t ThreadPool::Drain(Job& job, int worker) {
  if (worker >= job.threads.load(std::memory_order_relaxed)) return 0;
  const int lanes = job.lane_count.load(std::memory_order_relaxed);
  uint32_t count = 0;
  for (int i = 0; i < lanes; ++i) {
    const int index = (worker + i) % lanes;
    Lane& lane = job.lanes[index];
    while (const auto place = Take(lane.range, /*from_front=*/index == worker)) {
      if (count++ == 0 && worker > 0) PrefetchAround(lane.task.context);
      lane.task.Run(*place, worker);
      if (worker == 0) continue;
      ++lane.done;
      if (!job.owner_sleeps) continue;
      ++job.wakeups;
      WakeAll(job.wakeups);
    }
  }
  return count;
}

void ThreadPool::Work(int worker) {
  pthread_setname_np(pthread_self(), "opdock-worker");
  const KernelFloatMode float_mode;
  // A lone caller always has the first job.
  const Lane& own = jobs_[0].lanes[worker];
  while (true) {
    const uint32_t seen = epoch_;
    if (stopping_) return;
    for (Job& job : jobs_) Drain(job, worker);
    // An idle worker yields, so that on a shared core it takes no time from the caller.
    if (Spin([&] { return !IsEmpty(own.range) || epoch_ != seen; }, /*yields=*/true)) continue;
    ++sleepers_;
    SleepWhile(epoch_, seen);
    --sleepers_;
  }
}

}  // namespace opdock::internal
