// A session's plans on one generation of plugins. A run uses one set throughout, so it never mixes
// two builds of a plugin.
#pragma once

#include <shared_mutex>

#include "exec/frame.h"
#include "ir/graph_state.h"

namespace opdock::internal {

// Thread-safe.
class PlanSet {
 public:
  PlanSet(GraphState& graph, BufferPool& buffers, const SessionOptions& options,
          std::shared_ptr<const Generation> generation, bool rehearses = false)
      : generation_(std::move(generation)),
        graph_(graph),
        buffers_(buffers),
        planner_{graph.library, *generation_, options, rehearses} {}

  const std::shared_ptr<const Generation>& generation() const { return generation_; }
  // With their kernels' caches. It never waits for a plan that is being made.
  void DropIdleFrames();
  void DropIdlePlans();

  std::shared_ptr<Executable> FindOrPlan(std::span<const Feed> feeds,
                                         std::span<const Output> fetches,
                                         std::span<const Operation> targets);
  // The plan of the index-th function that a branch or a loop calls.
  Executable& Callee(const Node& caller, size_t index);
  std::vector<Placement> Explain(Request request) const;

  // Makes all the plans that `old` has, before this set is shared. Throws if one cannot be made, or
  // if a node that runs on `plugin` would leave it.
  void Replan(const PlanSet& old, std::string_view plugin);

 private:
  struct Entry {
    Request request;
    std::shared_ptr<Executable> executable;
  };

  void Validate(const Request& request) const;
  Executable& PlanOf(const std::shared_ptr<const Body>& body);
  void RequireSameNodes(const PlanSet& old, const Request& request, std::string_view plugin) const;

  const std::shared_ptr<const Generation> generation_;  // first, so that it outlives the kernels
  GraphState& graph_;
  BufferPool& buffers_;
  const Planner planner_;

  mutable std::shared_mutex mutex_;               // never held while memory is charged
  std::unordered_multimap<size_t, Entry> plans_;  // by a hash of the request
  // Guarded by the library's mutex.
  std::map<std::shared_ptr<const Body>, std::unique_ptr<Executable>> callees_;
};

}  // namespace opdock::internal
