#include "base/errors.h"
#include "run/session_state.h"

namespace opdock {
namespace internal {
namespace {

size_t Mix(size_t hash, const void* node, int index) {
  return (hash ^ (reinterpret_cast<uintptr_t>(node) + index)) * 0x9e3779b97f4a7c15U + 1;
}

Edge FedEdge(const Feed& feed) { return EdgeOf(feed.output); }

int ThreadsFor(const SessionOptions& options, int available) {
  Require(options.threads >= 0, "a session's threads cannot be negative");
  return options.threads == 0 ? available : std::min(options.threads, available);
}

}  // namespace

SessionState::SessionState(std::shared_ptr<GraphState> graph, const SessionOptions& options)
    : graph_(std::move(graph)),
      pool_(graph_->library.runtime().pool()),
      threads_(ThreadsFor(options, pool_.size())) {}

void SessionState::Validate(const Request& request) const {
  for (const Edge& feed : request.feeds) graph_->nodes.RequireOwn(feed);
  for (const Edge& fetch : request.fetches) graph_->nodes.RequireOwn(fetch);
  for (const Node* target : request.targets) graph_->nodes.RequireOwn(target);
}

Executable& SessionState::FindOrPlan(std::span<const Feed> feeds, std::span<const Output> fetches,
                                     std::span<const Operation> targets) {
  size_t hash = feeds.size();
  for (const Feed& feed : feeds) hash = Mix(hash, FedEdge(feed).node, feed.output.index());
  for (const Output& fetch : fetches) hash = Mix(hash, fetch.operation().node(), fetch.index());
  for (const Operation& target : targets) hash = Mix(hash, target.node(), 0);
  const auto find = [&]() -> Executable* {
    const std::shared_lock lock(plans_mutex_);
    for (auto [entry, end] = plans_.equal_range(hash); entry != end; ++entry) {
      const Request& request = entry->second.request;
      if (std::ranges::equal(request.feeds, feeds, {}, {}, FedEdge) &&
          std::ranges::equal(request.fetches, fetches, {}, {}, EdgeOf) &&
          std::ranges::equal(request.targets, targets, {}, {}, &Operation::node)) {
        return entry->second.executable.get();
      }
    }
    return nullptr;
  };
  if (Executable* found = find()) return *found;

  // Warm runs go on while this thread plans.
  const std::lock_guard planning(graph_->library.mutex);
  if (Executable* found = find()) return *found;
  Entry entry{{.fetches = EdgesOf(fetches), .targets = NodesOf(targets)}};
  std::ranges::transform(feeds, std::back_inserter(entry.request.feeds), FedEdge);
  Validate(entry.request);
  entry.executable =
      std::make_unique<Executable>(MakePlan(graph_->library, entry.request), *buffers_);
  const std::lock_guard lock(plans_mutex_);
  return *plans_.emplace(hash, std::move(entry))->second.executable;
}

Executable& SessionState::Callee(const Node& caller, size_t index) {
  Library& library = graph_->library;
  const std::lock_guard lock(library.mutex);
  const std::shared_ptr<const Body> body =
      InstantiateCallee(library, caller, CalleesOf(caller)[index]);
  if (caller.role() == Role::kWhile && index == 0) {
    Require(body->results.size() == 1, "its condition, function {}, must have one result",
            body->name);
  } else {
    body->RequireResults(caller.outputs);
  }
  std::unique_ptr<Executable>& callee = callees_[body];
  if (callee == nullptr) {
    callee = std::make_unique<Executable>(MakePlan(library, RequestFor(*body)), *buffers_);
  }
  return *callee;
}

std::vector<Tensor> SessionState::Run(std::span<const Feed> feeds, std::span<const Output> fetches,
                                      std::span<const Operation> targets,
                                      const RunOptions& options) {
  const std::shared_lock running(running_);
  RunContext run{.session = *this, .closing = closing_, .trace = options.trace};
  run.CheckAlive();
  if (options.timeout.count() > 0) {
    constexpr std::chrono::milliseconds kLongest = std::chrono::years(100);
    run.deadline = RunContext::Clock::now() + std::min(options.timeout, kLongest);
  }

  const Executable::Lease frame(FindOrPlan(feeds, fetches, targets));
  for (size_t i = 0; i < feeds.size(); ++i) {
    const Tensor& value = feeds[i].value;
    const DType wanted = FedEdge(feeds[i]).info().dtype;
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

std::vector<Placement> SessionState::Explain(Request request) {
  const std::lock_guard lock(graph_->library.mutex);
  Validate(request);
  std::vector<Placement> placements;
  request.placements = &placements;
  ExplainPlan(graph_->library, request);
  return placements;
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
  return state_->Explain(
      {internal::EdgesOf(feeds), internal::EdgesOf(fetches), internal::NodesOf(targets)});
}

void Session::Close() { state_->Close(); }

}  // namespace opdock
