#include "serve/scheduling/runs.h"

#include <list>

#include "serve/scheduling/rows.h"

namespace opdock::serve {
namespace {

constexpr std::chrono::milliseconds kGrace{200};

// Runs the first task's fetches on `feeds`, and gives up once nobody waits for the results.
std::vector<Tensor> RunFor(std::span<const Task> tasks, const std::vector<Feed>& feeds) {
  std::atomic<size_t> waiting = tasks.size();
  std::atomic<bool> cancel = false;
  const auto leave = [&] {
    if (--waiting == 0) cancel = true;
  };
  std::list<std::stop_callback<decltype(leave)>> callbacks;
  const Clock::time_point start = Clock::now();
  Clock::time_point deadline = start;
  for (const Task& task : tasks) {
    callbacks.emplace_back(task.call->stop_token(), leave);
    deadline = std::max(deadline, task.call->deadline());
  }

  // The network's thread aborts a call at its deadline, but not while it runs that call itself.
  const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(deadline - start) + kGrace;
  const Job& job = tasks.front().job;
  std::vector<Tensor> results =
      job.servable->session().Run(feeds, job.fetches, {job.targets.begin(), job.targets.end()},
                                  {.timeout = timeout, .cancel = &cancel});
  job.servable->metrics().CountRun(tasks.front().call->api(), Clock::now() - start);
  return results;
}

// Returns whether each result has that many rows, and lets the signature learn from it.
bool CheckRows(const Job& job, std::span<const Tensor> results, int64_t rows) {
  for (const Tensor& result : results) {
    if (result.rank() > 0 && result.dims()[0] == rows) continue;
    job.servable->StopBatching(*job.signature,
                               fmt::format("for {} rows of input, an output had the shape {}", rows,
                                           result.shape().ToString()));
    return false;
  }
  job.signature->row_evidence.AddMatch(job.fetches, rows);
  return true;
}

// The rows of the tasks, rounded up to an allowed size.
int64_t BatchSizeOf(std::span<const Task> tasks) {
  int64_t rows = 0;
  for (const Task& task : tasks) rows += task.rows;
  const std::vector<int64_t>& allowed = tasks.front().job.servable->batching()->allowed_sizes;
  const auto size = std::ranges::lower_bound(allowed, rows);
  return size != allowed.end() ? *size : rows;
}

std::vector<Feed> JoinFeeds(std::span<const Task> tasks, int64_t rows) {
  std::vector<Feed> feeds = tasks.front().job.feeds;
  std::vector<Tensor> parts;
  for (size_t i = 0; i < feeds.size(); ++i) {
    parts.clear();
    for (const Task& task : tasks) parts.push_back(task.job.feeds[i].value);
    feeds[i].value = JoinRows(parts, rows);
  }
  return feeds;
}

// Returns nothing if the tasks must run one by one after all.
std::optional<std::vector<Tensor>> TryJoined(std::span<const Task> tasks, int64_t rows) {
  try {
    std::vector<Tensor> results = RunFor(tasks, JoinFeeds(tasks, rows));
    if (CheckRows(tasks.front().job, results, rows)) return results;
    return std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;  // the request that is to blame will fail again, and no other
  }
}

void AnswerEach(std::span<const Task> tasks, std::span<const Tensor> results) {
  int64_t first = 0;
  std::vector<Tensor> own(results.size());
  for (const Task& task : tasks) {
    try {
      for (size_t i = 0; i < own.size(); ++i) own[i] = SliceRows(results[i], first, task.rows);
      task.call->Succeed(task.job.encode(own));
    } catch (...) {
      task.call->Fail(CurrentStatus());
    }
    first += task.rows;
  }
}

}  // namespace

Clock::duration RunAlone(const Task& task) {
  if (task.call->is_answered()) return Clock::duration::max();
  try {
    const Clock::time_point start = Clock::now();
    const std::vector<Tensor> results = RunFor({&task, 1}, task.job.feeds);
    if (task.rows > 0) CheckRows(task.job, results, task.rows);
    std::string reply = task.job.encode(results);
    const Clock::duration duration = Clock::now() - start;
    task.call->Succeed(std::move(reply));
    return duration;
  } catch (...) {
    task.call->Fail(CurrentStatus());
    return Clock::duration::max();
  }
}

void RunBatch(std::span<const Task> tasks) {
  // Until the signature has earned trust, tasks run alone, which gathers the evidence.
  for (; !tasks.empty(); tasks = tasks.subspan(1)) {
    const Job& job = tasks.front().job;
    const int64_t rows = BatchSizeOf(tasks);
    const bool is_whole = rows == tasks.front().rows;
    if (!is_whole && job.signature->is_batched &&
        job.signature->row_evidence.Supports(job.fetches, rows)) {
      if (const auto results = TryJoined(tasks, rows)) return AnswerEach(tasks, *results);
      break;
    }
    RunAlone(tasks.front());
  }
  for (const Task& task : tasks) RunAlone(task);
}

}  // namespace opdock::serve
