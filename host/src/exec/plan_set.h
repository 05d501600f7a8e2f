// A session's plans on one generation of plugins. A run uses one set throughout, so it never mixes
// two builds of a plugin.
#pragma once

#include "exec/executable.h"
#include "ir/graph_state.h"
#include "passes/pipeline.h"

namespace opdock::internal {

// Thread-safe.
class PlanSet {
 public:
  // For `rehearses`, see Planner.
  PlanSet(SessionState& session, std::shared_ptr<const Generation> generation,
          bool rehearses = false);
  PlanSet(const PlanSet&) = delete;
  PlanSet& operator=(const PlanSet&) = delete;
  // Waits for the devices, whose queues may hold its kernels' code and data.
  ~PlanSet();

  const std::shared_ptr<const Generation>& generation() const { return generation_; }
  // With their kernels' caches. It never waits for a plan that is being made.
  void DropIdleFrames();
  void DropIdlePlans();

  std::shared_ptr<Executable> FindOrPlan(const RunArguments& arguments);
  // The plan of the index-th function that a branch or a loop calls.
  Executable& Callee(const Node& caller, size_t index);
  // The plan of the nodes of a claim that has failed. Throws if the config forbids the fallback.
  std::unique_ptr<Executable> PlanPlainNodes(const Step& claim, const Error& cause);
  FoldedValues& folded() { return folded_; }
  std::vector<Placement> ExplainPlacements(const Request& request) const;
  std::vector<PassOutput> ExplainPasses(const Request& request) const;

  // Makes all the plans that `old` has, before this set is shared. Throws if one cannot be made, or
  // if a node that runs on `plugin` would leave it.
  void Replan(const PlanSet& old, std::string_view plugin);

 private:
  struct Entry {
    Request request;
    std::shared_ptr<Executable> executable;
  };

  void Validate(const Request& request) const;
  std::shared_ptr<Executable> Find(size_t hash, const RunArguments& arguments) const;
  std::shared_ptr<Executable> Add(size_t hash, Request request) OPDOCK_REQUIRES(library_.mutex);
  std::unique_ptr<Executable> Make(const Request& request) OPDOCK_REQUIRES(library_.mutex);
  Executable& PlanOf(const std::shared_ptr<const Body>& body) OPDOCK_REQUIRES(library_.mutex);
  void RequireSameNodes(const PlanSet& old, const Request& request, std::string_view plugin) const;

  const std::shared_ptr<const Generation> generation_;  // first, so that it outlives the kernels
  SessionState& session_;
  Library& library_;
  const Planner planner_;

  mutable SharedMutex mutex_;  // never held while memory is charged
  std::unordered_multimap<size_t, Entry> plans_
      OPDOCK_GUARDED_BY(mutex_);  // by a hash of the request
  std::map<std::shared_ptr<const Body>, std::unique_ptr<Executable>> callees_
      OPDOCK_GUARDED_BY(library_.mutex);
  FoldedValues folded_;
  std::atomic<bool> uses_devices_ = false;
};

}  // namespace opdock::internal
