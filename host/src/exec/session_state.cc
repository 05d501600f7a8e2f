#include "exec/session_state.h"
#include "base/errors.h"
#include "base/float_mode.h"
#include "services/shadow/rehearsal.h"

namespace opdock {
namespace internal {
namespace {

int ThreadsFor(const SessionOptions& options, int available) {
  Require(options.threads >= 0, "a session's threads cannot be negative");
  return options.threads == 0 ? available : std::min(options.threads, available);
}

}  // namespace

SessionState::SessionState(std::shared_ptr<GraphState> graph, const SessionOptions& options,
                           std::shared_ptr<SessionStore> store)
    : graph_(std::move(graph)),
      options_(options),
      pool_(runtime().pool()),
      threads_(ThreadsFor(options, pool_.size())),
      buffers_(std::make_shared<BufferPool>(runtime().budget())),
      store_(std::move(store)) {
  runtime().Subscribe(*this);
  runtime().budget()->Add(*this);
}

SessionState::~SessionState() {
  runtime().budget()->Remove(*this);
  runtime().Unsubscribe(*this);
}

std::vector<Tensor> SessionState::Run(std::span<const Feed> feeds, std::span<const Output> fetches,
                                      std::span<const Operation> targets,
                                      const RunOptions& options) {
  const std::shared_lock running(running_);
  const std::shared_ptr<PlanSet> plans = this->plans();
  RunContext run{.session = *this,
                 .plans = *plans,
                 .records = store_->records,
                 .closing = closing_,
                 .cancel = options.cancel,
                 .trace = options.trace,
                 .builds = options.builds};
  run.CheckAlive();
  if (const auto timeout = options.timeout.count() > 0 ? options.timeout : options_.timeout;
      timeout.count() > 0) {
    constexpr std::chrono::milliseconds kLongest = std::chrono::years(100);
    run.deadline = RunContext::Clock::now() + std::min(timeout, kLongest);
  }
  const std::shared_ptr<Executable> executable = plans->FindOrPlan(feeds, fetches, targets);
  RestoreGate::Pass pass(store_->gate, run, executable->plan().restores);
  run.pass = &pass;
  const Generation& generation = *plans->generation();
  if (generation.shadow == nullptr && generation.config().profile.empty())
    return Execute(run, *executable, feeds);

  std::vector<Span> spans;
  const bool profiles = !generation.config().profile.empty() && run.trace == nullptr &&
                        runtime().journal().WantsSpans();
  if (profiles) run.trace = &spans;
  std::unique_ptr<Sample> sample;
  if (generation.shadow != nullptr && !executable->plan().needs_others)
    sample = sampler_.Take(*generation.shadow, feeds, fetches, targets);
  std::vector<Tensor> results = Execute(run, *executable, feeds);
  if (sample != nullptr) sampler_.Compare(plans->generation(), std::move(sample));
  if (profiles) runtime().journal().AddSpans(generation.config().profile, std::move(spans));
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
           feeds[i].output.name(), NameOf(wanted), value ? NameOf(value.dtype()) : "none");
    }
    frame->feed(i) = value;
  }
  return frame->RunToEnd(run);
}

std::unique_ptr<PlanSet> SessionState::NewRehearsalPlans(
    std::shared_ptr<const Generation> generation) const {
  return std::make_unique<PlanSet>(*graph_, *buffers_, options_, std::move(generation), true);
}

void SessionState::DropIdle() {
  plans()->DropIdleFrames();
  buffers_->DropIdle();
}

void SessionState::DropPlans() { plans()->DropIdlePlans(); }

std::shared_ptr<PlanSet> SessionState::plans() const {
  const std::lock_guard lock(plans_mutex_);
  return plans_;
}

void SessionState::Prepare(const std::shared_ptr<const Generation>& next, std::string_view plugin) {
  standby_ = std::make_shared<PlanSet>(*graph_, *buffers_, options_, next);
  if (const std::shared_ptr<PlanSet> old = plans(); old != nullptr && !closing_)
    standby_->Replan(*old, plugin);
}

void SessionState::Switch() {
  const std::lock_guard lock(plans_mutex_);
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
  sampler_.DropPlans();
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
  std::unique_lock lock(signal_.mutex);
  const auto has_changed = [&] { return signal_.epoch != seen || closing_; };
  if (run.cancel != nullptr) {
    // Whoever sets the flag cannot wake us.
    signal_.changed.wait_for(lock, std::chrono::milliseconds(10), has_changed);
  } else if (run.deadline) {
    signal_.changed.wait_until(lock, *run.deadline, has_changed);
  } else {
    signal_.changed.wait(lock, has_changed);
  }
  return signal_.epoch;
}

void SessionState::Close() {
  closing_ = true;
  signal_.Raise();
  const std::lock_guard no_run_is_left(running_);
  sampler_.Wait();
  runtime().journal().WriteProfile();
}

}  // namespace internal

Session::Session(const Graph& graph, const SessionOptions& options)
    : state_(std::make_unique<internal::SessionState>(
          graph.state_, options, std::make_shared<internal::SessionStore>())) {}

Session::Session(const Graph& graph, const Session& other) {
  const internal::SessionState& source = *other.state_;
  internal::Require(&graph.state_->library.runtime() == &source.graph().library.runtime(),
                    "sessions can share state only within one runtime");
  state_ = std::make_unique<internal::SessionState>(graph.state_, source.options(), source.store());
}

Session::Session(Session&& other) noexcept = default;

Session& Session::operator=(Session&& other) noexcept {
  std::swap(state_, other.state_);
  return *this;
}

Session::~Session() {
  if (state_ != nullptr) state_->Close();
}

std::vector<Tensor> Session::Run(const std::vector<Feed>& feeds, const std::vector<Output>& fetches,
                                 const std::vector<Operation>& targets, const RunOptions& options) {
  return state_->Run(feeds, fetches, targets, options);
}

std::vector<Placement> Session::Explain(const std::vector<Output>& feeds,
                                        const std::vector<Output>& fetches,
                                        const std::vector<Operation>& targets) {
  return state_->plans()->Explain(
      {internal::EdgesOf(feeds), internal::EdgesOf(fetches), internal::NodesOf(targets)});
}

Comparison Session::Compare(const Config& against, const std::vector<Feed>& feeds,
                            const std::vector<Output>& fetches,
                            const std::vector<Operation>& targets, double tolerance) {
  constexpr int kTimedRuns = 5;
  internal::RuntimeState& runtime = state_->graph().library.runtime();
  internal::Rehearsal rehearsal(*state_, runtime.current(), runtime.Alternative(against),
                                tolerance);
  internal::Sample sample(state_->records(), feeds, fetches, targets);
  Comparison total;
  for (int i = 0; i < kTimedRuns; ++i) internal::Accumulate(total, rehearsal.Compare(sample));
  return total;
}

void Session::Close() { state_->Close(); }

}  // namespace opdock
