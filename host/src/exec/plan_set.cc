#include "exec/plan_set.h"

#include "base/errors.h"

namespace opdock::internal {
namespace {

size_t Mix(size_t hash, const void* node, int index) {
  return (hash ^ (reinterpret_cast<uintptr_t>(node) + index)) * 0x9e3779b97f4a7c15U + 1;
}

Edge FedEdge(const Feed& feed) { return EdgeOf(feed.output); }

}  // namespace

void PlanSet::Validate(const Request& request) const {
  for (const Edge& feed : request.feeds) graph_.nodes.RequireOwn(feed);
  for (const Edge& fetch : request.fetches) graph_.nodes.RequireOwn(fetch);
  for (const Node* target : request.targets) graph_.nodes.RequireOwn(target);
}

std::shared_ptr<Executable> PlanSet::FindOrPlan(std::span<const Feed> feeds,
                                                std::span<const Output> fetches,
                                                std::span<const Operation> targets) {
  size_t hash = feeds.size();
  for (const Feed& feed : feeds) hash = Mix(hash, FedEdge(feed).node, feed.output.index());
  for (const Output& fetch : fetches) hash = Mix(hash, fetch.operation().node(), fetch.index());
  for (const Operation& target : targets) hash = Mix(hash, target.node(), 0);
  const auto find = [&]() -> std::shared_ptr<Executable> {
    const std::shared_lock lock(mutex_);
    for (auto [entry, end] = plans_.equal_range(hash); entry != end; ++entry) {
      const Request& request = entry->second.request;
      if (std::ranges::equal(request.feeds, feeds, {}, {}, FedEdge) &&
          std::ranges::equal(request.fetches, fetches, {}, {}, EdgeOf) &&
          std::ranges::equal(request.targets, targets, {}, {}, &Operation::node)) {
        return entry->second.executable;
      }
    }
    return nullptr;
  };
  if (auto found = find()) return found;

  // Warm runs go on while this thread plans.
  const std::lock_guard planning(graph_.library.mutex);
  if (auto found = find()) return found;
  Entry entry{{.fetches = EdgesOf(fetches), .targets = NodesOf(targets)}};
  std::ranges::transform(feeds, std::back_inserter(entry.request.feeds), FedEdge);
  Validate(entry.request);
  entry.executable = std::make_shared<Executable>(MakePlan(planner_, entry.request), buffers_);
  const std::lock_guard lock(mutex_);
  return plans_.emplace(hash, std::move(entry))->second.executable;
}

Executable& PlanSet::Callee(const Node& caller, size_t index) {
  Library& library = graph_.library;
  const std::lock_guard lock(library.mutex);
  const std::shared_ptr<const Body> body =
      InstantiateCallee(library, caller, CalleesOf(caller)[index]);
  if (caller.role() == Role::kWhile && index == 0) {
    Require(body->results.size() == 1, "its condition, function {}, must have one result",
            body->name);
  } else {
    body->RequireResults(caller.outputs);
  }
  return PlanOf(body);
}

Executable& PlanSet::PlanOf(const std::shared_ptr<const Body>& body) {
  if (const auto found = callees_.find(body); found != callees_.end()) return *found->second;
  auto callee = std::make_unique<Executable>(MakePlan(planner_, RequestFor(*body)), buffers_);
  return *callees_.emplace(body, std::move(callee)).first->second;
}

void PlanSet::DropIdleFrames() {
  const std::shared_lock lock(mutex_);
  for (const auto& [hash, entry] : plans_) entry.executable->DropIdleFrames();
  if (const std::unique_lock planning(graph_.library.mutex, std::try_to_lock); planning) {
    for (const auto& [body, callee] : callees_) callee->DropIdleFrames();
  }
}

void PlanSet::DropIdlePlans() {
  const std::lock_guard lock(mutex_);
  std::erase_if(plans_, [](const auto& plan) { return plan.second.executable.use_count() == 1; });
}

std::vector<Placement> PlanSet::Explain(Request request) const {
  const std::lock_guard lock(graph_.library.mutex);
  Validate(request);
  std::vector<Placement> placements;
  request.placements = &placements;
  ExplainPlan(planner_, request);
  return placements;
}

void PlanSet::RequireSameNodes(const PlanSet& old, const Request& request,
                               std::string_view plugin) const {
  std::set<std::string> served;
  for (const Placement& before : old.Explain(request)) {
    if (before.plugin == plugin) served.insert(before.node);
  }
  for (const Placement& after : Explain(request)) {
    if (after.plugin == plugin || !served.contains(after.node)) continue;
    Fail(Code::kFailedPrecondition, "the new build lacks a kernel in use: it would not run {}",
         Label(after.node, after.op));
  }
}

void PlanSet::Replan(const PlanSet& old, std::string_view plugin) {
  // The old set gains plans only under this lock.
  const std::lock_guard lock(graph_.library.mutex);
  std::vector<std::pair<size_t, Request>> requests;
  {
    const std::shared_lock reading(old.mutex_);
    for (const auto& [hash, entry] : old.plans_) requests.emplace_back(hash, entry.request);
  }
  for (const auto& [hash, request] : requests) {
    if (!plugin.empty()) RequireSameNodes(old, request, plugin);
    plans_.emplace(
        hash, Entry{request, std::make_shared<Executable>(MakePlan(planner_, request), buffers_)});
  }
  for (const auto& [body, callee] : old.callees_) PlanOf(body);
}

}  // namespace opdock::internal
