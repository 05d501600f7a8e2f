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

bool IsInnerSizeOfAFeed(int64_t size, std::span<const Feed> feeds) {
  return std::ranges::any_of(feeds, [&](const Feed& feed) {
    return std::ranges::count(feed.value.dims().subspan(1), size) > 0;
  });
}

// Why a client could get other rows of this result from a batch than alone; empty if there is no
// reason. A later size that neither the graph nor an input gives may come from the other rows, as
// the padding of split sentences does, or a score for each pair of rows.
std::string ObstacleIn(const Tensor& result, const Shape& known, std::span<const Feed> feeds) {
  const int64_t rows = feeds.front().value.dims()[0];
  if (result.rank() == 0 || result.dims()[0] != rows) {
    return fmt::format("for {} rows of input, an output had the shape {}", rows,
                       result.shape().ToString());
  }
  for (int axis = 1; axis < result.rank(); ++axis) {
    const bool is_fixed = axis < known.rank() && known.dims()[axis] != Shape::kUnknown;
    if (is_fixed || IsInnerSizeOfAFeed(result.dims()[axis], feeds)) continue;
    return fmt::format(
        "an output had the shape {}, whose axis {} may depend on the other rows. If it does not, "
        "fix its size in the model, as with tf.ensure_shape",
        result.shape().ToString(), axis);
  }
  return "";
}

// Returns whether the results can be parted by rows, and lets the signature learn from it.
bool CheckRows(const Job& job, std::span<const Feed> feeds, std::span<const Tensor> results) {
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string obstacle = ObstacleIn(results[i], job.fetches[i].shape(), feeds);
    if (obstacle.empty()) continue;
    job.servable->StopBatching(*job.signature, obstacle);
    return false;
  }
  job.signature->row_evidence.AddMatch(job.fetches, feeds.front().value.dims()[0]);
  return true;
}

bool Fits(const Tensor& value, const Shape& shape) {
  const auto fits = [](int64_t size, int64_t known) {
    return known == Shape::kUnknown || size == known;
  };
  return !shape.has_rank() || std::ranges::equal(value.dims(), shape.dims(), fits);
}

// A kernel's complaint about a shape names a node, which means little to a client.
Status WithWrongShapes(Status status, const Job& job) {
  if (job.signature == nullptr || status.code != Code::kInvalidArgument) return status;
  for (const auto& [key, input] : job.signature->definition.inputs) {
    const auto feed = std::ranges::find(job.feeds, input, &Feed::output);
    if (feed == job.feeds.end() || Fits(feed->value, input.shape())) continue;
    status.message += fmt::format(". Input '{}' has the shape {}, but the signature takes {}", key,
                                  feed->value.shape().ToString(), input.shape().ToString());
    break;
  }
  return status;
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
    const std::vector<Feed> feeds = JoinFeeds(tasks, rows);
    std::vector<Tensor> results = RunFor(tasks, feeds);
    if (CheckRows(tasks.front().job, feeds, results)) return results;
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
    if (task.rows > 0) CheckRows(task.job, task.job.feeds, results);
    std::string reply = task.job.encode(results);
    const Clock::duration duration = Clock::now() - start;
    task.call->Succeed(std::move(reply));
    return duration;
  } catch (...) {
    task.call->Fail(WithWrongShapes(CurrentStatus(), task.job));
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
