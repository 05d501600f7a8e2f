#include "exec/plan_set.h"

#include "base/errors.h"
#include "exec/session_state.h"
#include "ir/for_loop.h"

namespace opdock::internal {
namespace {

Edge FedEdge(const Feed& feed) { return EdgeOf(feed.output); }

size_t HashOf(const RunArguments& arguments) {
  size_t hash = arguments.feeds.size();
  const auto mix = [&](Edge edge) {
    hash = (hash ^ (reinterpret_cast<uintptr_t>(edge.node) + edge.index)) * 0x9e3779b97f4a7c15U + 1;
  };
  for (const Feed& feed : arguments.feeds) mix(FedEdge(feed));
  for (const Output& fetch : arguments.fetches) mix(EdgeOf(fetch));
  for (const Operation& target : arguments.targets) mix({target.node(), 0});
  return hash;
}

bool AreEqual(const Request& request, const RunArguments& arguments) {
  return std::ranges::equal(request.feeds, arguments.feeds, {}, {}, FedEdge) &&
         std::ranges::equal(request.fetches, arguments.fetches, {}, {}, EdgeOf) &&
         std::ranges::equal(request.targets, arguments.targets, {}, {}, &Operation::node);
}

}  // namespace

PlanSet::PlanSet(SessionState& session, std::shared_ptr<const Generation> generation,
                 bool rehearses)
    : generation_(std::move(generation)),
      session_(session),
      library_(session.graph().library),
      planner_{library_, *generation_, session.options(), rehearses} {}

PlanSet::~PlanSet() {
  if (!uses_devices_) return;
  for (const std::shared_ptr<Device>& device : generation_->devices()) device->Drain();
}

void PlanSet::Validate(const Request& request) const {
  const NodeSet& nodes = session_.graph().nodes;
  for (const Edge& feed : request.feeds) nodes.RequireOwn(feed);
  for (const Edge& fetch : request.fetches) nodes.RequireOwn(fetch);
  for (const Node* target : request.targets) nodes.RequireOwn(target);
}

std::shared_ptr<Executable> PlanSet::Find(size_t hash, const RunArguments& arguments) const {
  const ReaderLock lock(mutex_);
  for (auto [entry, end] = plans_.equal_range(hash); entry != end; ++entry) {
    if (AreEqual(entry->second.request, arguments)) return entry->second.executable;
  }
  return nullptr;
}

std::unique_ptr<Executable> PlanSet::Make(const Request& request) {
  Planned planned = MakePlan(planner_, request);
  if (planned.plan.has_devices) uses_devices_ = true;
  for (const FallbackNote& fallback : planned.fallbacks) session_.observer().OnFallback(fallback);
  return std::make_unique<Executable>(std::move(planned), session_.buffers());
}

std::shared_ptr<Executable> PlanSet::Add(size_t hash, Request request) {
  std::shared_ptr<Executable> executable = Make(request);
  const MutexLock lock(mutex_);
  plans_.emplace(hash, Entry{std::move(request), executable});
  return executable;
}

std::shared_ptr<Executable> PlanSet::FindOrPlan(const RunArguments& arguments) {
  const size_t hash = HashOf(arguments);
  if (auto found = Find(hash, arguments)) return found;

  // Warm runs go on while this thread plans.
  const MutexLock planning(library_.mutex);
  if (auto found = Find(hash, arguments)) return found;
  Request request{.fetches = EdgesOf(arguments.fetches), .targets = NodesOf(arguments.targets)};
  std::ranges::transform(arguments.feeds, std::back_inserter(request.feeds), FedEdge);
  Validate(request);
  return Add(hash, std::move(request));
}

Executable& PlanSet::Callee(const Node& caller, size_t index) {
  const MutexLock lock(library_.mutex);
  const std::shared_ptr<const Body> body =
      InstantiateCallee(library_, caller, CalleesOf(caller)[index]);
  if (caller.role() == Role::kWhile && !IsFor(caller) && index == 0) {
    Require(body->results.size() == 1, "its condition, function {}, must have one result",
            body->name);
  } else {
    body->RequireResults(caller.outputs);
  }
  return PlanOf(body);
}

std::unique_ptr<Executable> PlanSet::PlanPlainNodes(const Step& claim, const Error& cause) {
  const std::string& plugin = claim.kernel->plugin->name();
  const std::string reason = fmt::format("the claim of {} failed: {}", plugin, cause.what());
  const bool is_quiet = (claim.fusion->abi.flags & OD_CLAIM_QUIET) != 0;
  const Fallback fallback = is_quiet ? Fallback::kAllow : generation_->config().fallback;
  if (fallback == Fallback::kError) {
    Fail(Code::kFailedPrecondition, R"({}. Set fallback = "warn" to run its nodes one by one)",
         reason);
  }
  const MutexLock lock(library_.mutex);
  Planned planned = MakePlan(planner_, *claim.fusion);
  if (planned.plan.has_devices) uses_devices_ = true;
  if (fallback == Fallback::kWarn) {
    Log(LogLevel::kWarning,
        fmt::format("the nodes up to '{}' run one by one, since {}", claim.name, reason));
  }
  for (const Step& step : planned.plan.steps) {
    if (is_quiet || planner_.rehearses) break;
    session_.observer().OnFallback({step.node->op_name, step.kernel->plugin->name(), reason});
  }
  return std::make_unique<Executable>(std::move(planned), session_.buffers());
}

Executable& PlanSet::PlanOf(const std::shared_ptr<const Body>& body) {
  if (!callees_.contains(body)) callees_.emplace(body, Make(RequestFor(*body)));
  return *callees_.at(body);
}

void PlanSet::DropIdleFrames() {
  const ReaderLock lock(mutex_);
  for (const auto& [hash, entry] : plans_) entry.executable->DropIdleFrames();
  if (!library_.mutex.try_lock()) return;
  const MutexLock planning(library_.mutex, std::adopt_lock);
  for (const auto& [body, callee] : callees_) callee->DropIdleFrames();
}

void PlanSet::DropIdlePlans() {
  const MutexLock lock(mutex_);
  std::erase_if(plans_, [](const auto& plan) { return plan.second.executable.use_count() == 1; });
}

std::vector<Placement> PlanSet::ExplainPlacements(const Request& request) const {
  const MutexLock lock(library_.mutex);
  Validate(request);
  return internal::ExplainPlacements(planner_, request);
}

std::vector<PassOutput> PlanSet::ExplainPasses(const Request& request) const {
  const MutexLock lock(library_.mutex);
  Validate(request);
  return internal::ExplainPasses(planner_, request);
}

void PlanSet::RequireSameNodes(const PlanSet& old, const Request& request,
                               std::string_view plugin) const {
  std::set<std::string> served;
  for (const Placement& before : old.ExplainPlacements(request)) {
    if (before.plugin == plugin) served.insert(before.node);
  }
  for (const Placement& after : ExplainPlacements(request)) {
    if (after.plugin == plugin || !served.contains(after.node)) continue;
    Fail(Code::kFailedPrecondition, "the new build lacks a kernel in use: it would not run {}",
         Label(after.node, after.op));
  }
}

void PlanSet::Replan(const PlanSet& old, std::string_view plugin) {
  // The old set is on the same graph, and gains plans only under this lock.
  const MutexLock lock(library_.mutex);
  old.library_.mutex.AssertHeld();
  std::vector<std::pair<size_t, Request>> requests;
  {
    const ReaderLock reading(old.mutex_);
    for (const auto& [hash, entry] : old.plans_) requests.emplace_back(hash, entry.request);
  }
  for (const auto& [hash, request] : requests) {
    if (!plugin.empty()) RequireSameNodes(old, request, plugin);
    Add(hash, request);
  }
  for (const auto& [body, callee] : old.callees_) PlanOf(body);
}

}  // namespace opdock::internal
