#include "base/errors.h"
#include "run/session_state.h"

namespace opdock {
namespace internal {
namespace {

int ThreadsFor(const SessionOptions& options, int available) {
  Require(options.threads >= 0, "a session's threads cannot be negative");
  return options.threads == 0 ? available : std::min(options.threads, available);
}

}  // namespace

SessionState::SessionState(std::shared_ptr<GraphState> graph, const SessionOptions& options)
    : graph_(std::move(graph)),
      pool_(graph_->library.runtime().pool()),
      threads_(ThreadsFor(options, pool_.size())) {
  graph_->library.runtime().Subscribe(*this);
}

SessionState::~SessionState() { graph_->library.runtime().Unsubscribe(*this); }

std::vector<Tensor> SessionState::Run(std::span<const Feed> feeds, std::span<const Output> fetches,
                                      std::span<const Operation> targets,
                                      const RunOptions& options) {
  const std::shared_lock running(running_);
  const std::shared_ptr<PlanSet> plans = this->plans();
  RunContext run{.session = *this,
                 .plans = *plans,
                 .closing = closing_,
                 .trace = options.trace,
                 .builds = options.builds};
  run.CheckAlive();
  if (options.timeout.count() > 0) {
    constexpr std::chrono::milliseconds kLongest = std::chrono::years(100);
    run.deadline = RunContext::Clock::now() + std::min(options.timeout, kLongest);
  }

  const Executable::Lease frame(plans->FindOrPlan(feeds, fetches, targets));
  for (size_t i = 0; i < feeds.size(); ++i) {
    const Tensor& value = feeds[i].value;
    const DType wanted = EdgeOf(feeds[i].output).info().dtype;
    if (!value || (value.dtype() != wanted && wanted != DType::kNone)) {
      Fail(Code::kInvalidArgument, "'{}' must be fed a tensor of {}, but got {}",
           feeds[i].output.name(), NameOf(wanted), value ? NameOf(value.dtype()) : "none");
    }
    frame->feed(i) = value;
  }
  frame->Run(run);
  std::vector<Tensor> results;
  results.reserve(fetches.size());
  for (size_t i = 0; i < fetches.size(); ++i) results.push_back(frame->result(i));
  return results;
}

std::shared_ptr<PlanSet> SessionState::plans() const {
  const std::lock_guard lock(plans_mutex_);
  return plans_;
}

void SessionState::Prepare(const std::shared_ptr<const Generation>& next, std::string_view plugin) {
  standby_ = std::make_shared<PlanSet>(*graph_, *buffers_, next);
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
}

uint64_t SessionState::AwaitChange(const RunContext& run, uint64_t seen) {
  std::unique_lock lock(signal_.mutex);
  const auto has_changed = [&] { return signal_.epoch != seen || closing_; };
  if (run.deadline) {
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
}

}  // namespace internal

Session::Session(const Graph& graph, const SessionOptions& options)
    : state_(std::make_unique<internal::SessionState>(graph.state_, options)) {}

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

void Session::Close() { state_->Close(); }

}  // namespace opdock
