#include "serve/scheduling/scheduler.h"

#include "serve/core/tensors.h"

namespace opdock::serve {
namespace {

constexpr size_t kMostWaitingReloads = 16;

// Waking a worker, and then the network's thread again, costs about this much. A signature whose
// last runs were all quicker stays on the network's thread, unless a loop could keep it there.
constexpr std::chrono::microseconds kHandOverTime{20};
constexpr int kQuickRunsToStay = 16;

bool IsQuick(const Job& job) {
  return job.signature != nullptr && !job.servable->has_control_flow() &&
         job.signature->quick_runs >= kQuickRunsToStay;
}

void RunAndTime(const Task& task) {
  const Clock::duration duration = RunAlone(task);
  if (task.job.signature == nullptr) return;
  std::atomic<int>& quick_runs = task.job.signature->quick_runs;
  if (duration > kHandOverTime) {
    quick_runs = 0;
  } else if (quick_runs < kQuickRunsToStay) {
    ++quick_runs;
  }
}

// Does the action, unless the call has its answer already. What it throws becomes the answer.
template <class Action>
void OnBehalfOf(Call& call, const Action& action) {
  if (call.is_answered()) return;
  try {
    action();
  } catch (...) {
    call.Fail(CurrentStatus());
  }
}

Task Decode(const std::shared_ptr<Call>& call, const Scheduler::Decoder& decode) {
  Task task{call, decode(*call)};
  std::string().swap(call->body);
  for (const Feed& feed : task.job.feeds) call->Hold(MemoryOf(feed.value));
  task.rows = Batcher::RowsOf(task.job);
  return task;
}

void AnswerOn(WorkerPool& pool, const std::shared_ptr<Call>& call, Scheduler::Replier reply) {
  OnBehalfOf(*call, [&] {
    pool.Add([call, reply = std::move(reply)] {
      OnBehalfOf(*call, [&] { call->Succeed(reply(*call)); });
    });
  });
}

}  // namespace

Scheduler::Scheduler(int64_t workers, int64_t batch_threads, const Limits& limits)
    : batcher_(batch_threads, limits.queued_requests),
      workers_(workers, limits.queued_requests),
      reporter_(1, limits.queued_requests),
      reloader_(1, kMostWaitingReloads) {}

void Scheduler::Submit(const std::shared_ptr<Call>& call, Decoder decode) {
  OnBehalfOf(*call, [&] {
    workers_.Add([this, call, decode = std::move(decode)] {
      OnBehalfOf(*call, [&] {
        Task task = Decode(call, decode);
        if (task.rows > 0) return batcher_.Add(std::move(task));
        RunAndTime(task);
      });
    });
  });
}

void Scheduler::SubmitSmall(const std::shared_ptr<Call>& call, const Decoder& decode) {
  OnBehalfOf(*call, [&] {
    Task task = Decode(call, decode);
    if (task.rows > 0) return batcher_.Add(std::move(task));
    if (IsQuick(task.job)) return RunAndTime(task);
    workers_.Add([task = std::move(task)] { RunAndTime(task); });
  });
}

void Scheduler::Report(const std::shared_ptr<Call>& call, Replier reply) {
  AnswerOn(reporter_, call, std::move(reply));
}

void Scheduler::Reload(const std::shared_ptr<Call>& call, Replier reply) {
  AnswerOn(reloader_, call, std::move(reply));
}

}  // namespace opdock::serve
