#include "serve/scheduling/batcher.h"

#include "serve/scheduling/worker_pool.h"

namespace opdock::serve {
namespace {

// For two jobs of one signature, whose feeds therefore have the same order and dtypes.
bool CanJoin(const Job& a, const Job& b) {
  const bool pads = a.servable->batching()->pads_variable_lengths;
  const auto fits = [pads](const Feed& x, const Feed& y) {
    if (pads) return x.value.rank() == y.value.rank();
    return std::ranges::equal(x.value.dims().subspan(1), y.value.dims().subspan(1));
  };
  return a.fetches == b.fetches && std::ranges::equal(a.feeds, b.feeds, fits);
}

}  // namespace

Batcher::Batcher(int64_t threads, size_t capacity) : capacity_(capacity) {
  while (std::ssize(threads_) < threads) threads_.emplace_back([this] { Work(); });
}

Batcher::~Batcher() {
  const std::lock_guard lock(mutex_);
  hurries_ = true;
  stops_ = true;
  changed_.notify_all();
}

int64_t Batcher::RowsOf(const Job& job) {
  if (job.signature == nullptr || !job.signature->is_batched) return 0;
  int64_t rows = 0;
  for (const Feed& feed : job.feeds) {
    if (feed.value.rank() == 0 || feed.value.size() == 0) return 0;
    if (rows != 0 && feed.value.dims()[0] != rows) return 0;
    rows = feed.value.dims()[0];
  }
  return rows <= job.servable->batching()->max_batch_size ? rows : 0;
}

void Batcher::Add(Task task) {
  const BatchingSettings& settings = *task.job.servable->batching();
  std::unique_lock lock(mutex_);
  if (waiting_ >= capacity_) FailAsQueueIsFull(capacity_);

  Batch* home = nullptr;
  int64_t queued_rows = task.rows;
  for (Batch& batch : batches_) {
    const Job& first = batch.tasks.front().job;
    if (first.signature != task.job.signature) continue;
    queued_rows += batch.rows;
    if (home != nullptr || !CanJoin(first, task.job)) continue;
    if (batch.rows + task.rows <= settings.max_batch_size) {
      home = &batch;
    } else {
      batch.due = batch.opened;  // it is as full as this traffic will make it
    }
  }
  if (queued_rows > settings.max_enqueued_batches * settings.max_batch_size) {
    Fail(Code::kUnavailable,
         "The batch scheduling queue to which this task was submitted is full; try again later, or "
         "raise max_enqueued_batches");
  }

  const bool is_new = home == nullptr;
  if (is_new) {
    const Clock::time_point now = Clock::now();
    home = &batches_.emplace_back(Batch{.opened = now, .due = now + settings.timeout});
  }
  home->rows += task.rows;
  const bool is_full = home->rows == settings.max_batch_size;
  if (is_full) home->due = home->opened;
  home->tasks.push_back(std::move(task));
  ++waiting_;
  lock.unlock();
  if (is_new || is_full) changed_.notify_one();
}

void Batcher::Hurry() {
  const std::lock_guard lock(mutex_);
  hurries_ = true;
  changed_.notify_all();
}

size_t Batcher::waiting() const {
  const std::lock_guard lock(mutex_);
  return waiting_;
}

std::optional<Batcher::Batch> Batcher::Take() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stops_ || !batches_.empty(); });
    if (batches_.empty()) return std::nullopt;
    const auto next = std::ranges::min_element(batches_, {}, &Batch::due);
    if (const Clock::time_point due = next->due; !hurries_ && due > Clock::now()) {
      changed_.wait_until(lock, due);
      continue;
    }
    Batch batch = std::move(*next);
    batches_.erase(next);
    waiting_ -= batch.tasks.size();
    if (!batches_.empty()) changed_.notify_one();  // another thread must watch the clock for them
    return batch;
  }
}

void Batcher::Work() {
  while (std::optional<Batch> batch = Take()) {
    ModelMetrics& metrics = batch->tasks.front().job.servable->metrics();
    metrics.CountBatch(batch->rows, Clock::now() - batch->opened);
    std::erase_if(batch->tasks, [](const Task& task) { return task.call->is_answered(); });
    RunBatch(batch->tasks);
  }
}

}  // namespace opdock::serve
