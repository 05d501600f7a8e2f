#include "exec/session_state.h"

#include "base/errors.h"
#include "base/float_mode.h"

namespace opdock::internal {
namespace {

int ThreadsFor(const SessionOptions& options, int available) {
  Require(options.threads >= 0, "a session's threads cannot be negative");
  if (options.threads == 0) return available;
  return std::min(options.threads, available);
}

std::optional<RunContext::Clock::time_point> DeadlineOf(const RunOptions& run,
                                                        const SessionOptions& session) {
  constexpr std::chrono::milliseconds kLongest = std::chrono::years(100);  // more would overflow
  const std::chrono::milliseconds timeout = run.timeout.count() > 0 ? run.timeout : session.timeout;
  if (timeout.count() <= 0) return std::nullopt;
  return RunContext::Clock::now() + std::min(timeout, kLongest);
}

}  // namespace

SessionState::SessionState(std::shared_ptr<GraphState> graph, ThreadPool& pool,
                           const SessionOptions& options, std::shared_ptr<SessionStore> store,
                           std::unique_ptr<SessionObserver> observer)
    : graph_(std::move(graph)),
      options_(options),
      pool_(pool),
      threads_(ThreadsFor(options, pool.size())),
      buffers_(std::make_shared<BufferPool>(registry().budget())),
      store_(std::move(store)),
      observer_(std::move(observer)) {
  registry().Subscribe(*this);
  registry().budget()->Add(*this);
}

SessionState::~SessionState() {
  registry().budget()->Remove(*this);
  registry().Unsubscribe(*this);
}

std::vector<Tensor> SessionState::Run(const RunArguments& arguments, const RunOptions& options) {
  const ReaderLock running(running_);
  const std::shared_ptr<PlanSet> plans = this->plans();
  RunContext run{.session = *this,
                 .plans = *plans,
                 .records = store_->records,
                 .closing = closing_,
                 .cancel = options.cancel,
                 .trace = options.trace,
                 .builds = options.builds,
                 .traces_tasks = options.traces_tasks};
  run.CheckAlive();
  run.deadline = DeadlineOf(options, options_);
  const std::shared_ptr<Executable> executable = plans->FindOrPlan(arguments);
  RestoreGate::Pass pass(store_->gate, run, executable->plan().restores);
  run.pass = &pass;

  const std::unique_ptr<RunObserver> watcher = observer_->OnRun(run, executable->plan(), arguments);
  std::vector<Tensor> results = Execute(run, *executable, arguments.feeds);
  if (watcher != nullptr) watcher->OnSuccess(run);
  return results;
}

std::vector<Tensor> SessionState::Execute(RunContext& run, Executable& executable,
                                          std::span<const Feed> feeds) {
  const KernelFloatMode float_mode;
  run.fed_paths = FedPaths(feeds);
  const Executable::Lease frame(executable);
  for (size_t i = 0; i < feeds.size(); ++i) {
    const Tensor& value = feeds[i].value;
    const DType wanted = EdgeOf(feeds[i].output).info().dtype;
    if (!value || (value.dtype() != wanted && wanted != DType::kNone)) {
      Fail(Code::kInvalidArgument, "'{}' must be fed a tensor of {}, but got {}",
           EdgeOf(feeds[i].output).name(), NameOf(wanted), value ? NameOf(value.dtype()) : "none");
    }
    frame->feed(i) = value;
  }
  return frame->RunToEnd(run);
}

void SessionState::DropIdle() {
  plans()->DropIdleFrames();
  buffers_->DropIdle();
}

void SessionState::DropPlans() { plans()->DropIdlePlans(); }

std::shared_ptr<PlanSet> SessionState::plans() const {
  const MutexLock lock(plans_mutex_);
  return plans_;
}

void SessionState::Prepare(const std::shared_ptr<const Generation>& next, std::string_view plugin) {
  standby_ = std::make_shared<PlanSet>(*this, next);
  if (const std::shared_ptr<PlanSet> old = plans(); old != nullptr && !closing_)
    standby_->Replan(*old, plugin);
}

void SessionState::Switch() {
  const MutexLock lock(plans_mutex_);
  std::swap(plans_, standby_);
}

void SessionState::Discard() {
  // Destroying kernels takes time, which this thread should spend and not the last run in flight.
  using namespace std::chrono_literals;
  const auto deadline = RunContext::Clock::now() + 100ms;
  while (standby_.use_count() > 1 && RunContext::Clock::now() < deadline) {
    std::this_thread::sleep_for(50us);
  }
  standby_.reset();
  observer_->OnSwitch();
}

uint64_t SessionState::AwaitChange(RunContext& run, uint64_t seen) {
  run.turns.End();  // the run that will release this one may need them
  if (run.pass != nullptr) run.pass->Leave();
  const uint64_t epoch = SleepWhileUnchanged(run, seen);
  if (run.pass != nullptr && run.pass->Reenter() && run.has_used_state) {
    Fail(Code::kAborted, "a restore replaced the session's state while the run waited; run again");
  }
  return epoch;
}

uint64_t SessionState::SleepWhileUnchanged(const RunContext& run, uint64_t seen) {
  const MutexLock lock(signal_.mutex);
  const auto has_changed = [&] { return signal_.epoch != seen || closing_; };
  if (run.cancel != nullptr) {
    // Whoever sets the flag cannot wake us.
    signal_.changed.wait_for(signal_.mutex, std::chrono::milliseconds(10), has_changed);
  } else if (run.deadline) {
    signal_.changed.wait_until(signal_.mutex, *run.deadline, has_changed);
  } else {
    signal_.changed.wait(signal_.mutex, has_changed);
  }
  return signal_.epoch;
}

void SessionState::Close() {
  closing_ = true;
  signal_.Raise();
  const MutexLock no_run_is_left(running_);
  observer_->OnClose();
}

}  // namespace opdock::internal
