// The public Session.

#include "base/errors.h"
#include "exec/session_state.h"
#include "services/replay/candidate.h"
#include "services/replay/rehearsal.h"
#include "services/session_services.h"

namespace opdock {
namespace {

using internal::EdgesOf;
using internal::NodesOf;
using internal::SessionState;

}  // namespace

Session::Session(const Graph& graph, const SessionOptions& options)
    : runtime_(graph.runtime_),
      state_(std::make_unique<SessionState>(graph.state_, runtime_->pool, options,
                                            std::make_shared<internal::SessionStore>(),
                                            MakeSessionServices(*runtime_))) {}

Session::Session(const Graph& graph, const Session& other) : runtime_(graph.runtime_) {
  internal::Require(runtime_ == other.runtime_, "sessions can share state only within one runtime");
  state_ = std::make_unique<SessionState>(graph.state_, runtime_->pool, other.state_->options(),
                                          other.state_->store(), MakeSessionServices(*runtime_));
}

Session::Session(Session&& other) noexcept = default;

Session& Session::operator=(Session&& other) noexcept {
  std::swap(runtime_, other.runtime_);
  std::swap(state_, other.state_);
  return *this;
}

Session::~Session() {
  if (state_ != nullptr) state_->Close();
}

std::vector<Tensor> Session::Run(const std::vector<Feed>& feeds, const std::vector<Output>& fetches,
                                 const std::vector<Operation>& targets, const RunOptions& options) {
  return state_->Run({feeds, fetches, targets}, options);
}

std::vector<Placement> Session::Explain(const std::vector<Output>& feeds,
                                        const std::vector<Output>& fetches,
                                        const std::vector<Operation>& targets) {
  return state_->plans()->ExplainPlacements({EdgesOf(feeds), EdgesOf(fetches), NodesOf(targets)});
}

std::vector<PassOutput> Session::ExplainPasses(const std::vector<Output>& feeds,
                                               const std::vector<Output>& fetches,
                                               const std::vector<Operation>& targets) {
  return state_->plans()->ExplainPasses({EdgesOf(feeds), EdgesOf(fetches), NodesOf(targets)});
}

std::string Session::ExplainProgram(const std::vector<Feed>& feeds,
                                    const std::vector<Output>& fetches,
                                    const std::vector<Operation>& targets) {
  return state_->plans()->FindOrPlan({feeds, fetches, targets})->DescribeProgram();
}

Comparison Session::Compare(const Config& against, const std::vector<Feed>& feeds,
                            const std::vector<Output>& fetches,
                            const std::vector<Operation>& targets, double tolerance) {
  constexpr int kTimedRuns = 5;
  const std::shared_ptr<const internal::Generation> active = runtime_->registry.current();
  internal::Setup setup = internal::SetupToCompare(against, *active);
  setup.tolerance = tolerance;
  internal::Candidate candidate(std::move(setup));
  internal::Rehearsal rehearsal(*state_, active);
  const internal::Sample sample(state_->records(), {feeds, fetches, targets});
  Comparison total;
  for (int i = 0; i < kTimedRuns && candidate.is_running(); ++i) {
    internal::Accumulate(total, candidate.Compare(rehearsal.RunWarm(sample)).comparison);
  }
  return total;
}

void Session::Close() { state_->Close(); }

}  // namespace opdock
