// What a Session owns: its records, its plans and their memory.
#pragma once

#include <shared_mutex>

#include "graph/graph_state.h"
#include "run/frame.h"

namespace opdock::internal {

// Thread-safe.
class SessionState {
 public:
  SessionState(std::shared_ptr<GraphState> graph, const SessionOptions& options);

  std::vector<Tensor> Run(std::span<const Feed> feeds, std::span<const Output> fetches,
                          std::span<const Operation> targets, const RunOptions& options);
  std::vector<Placement> Explain(Request request);
  void Close();

  ThreadPool& pool() const { return pool_; }
  int threads() const { return threads_; }
  // Above the number of any worker that runs this session's chunks.
  int worker_limit() const { return threads_ == 1 ? 1 : pool_.size(); }
  RecordTable& records() { return records_; }
  Signal& signal() { return signal_; }

  // Blocks while the signal's epoch is `seen` and the run may go on. Returns the new epoch.
  uint64_t AwaitChange(const RunContext& run, uint64_t seen);
  // The plan of the index-th function that a branch or a loop calls.
  Executable& Callee(const Node& caller, size_t index);

 private:
  struct Entry {
    Request request;
    std::unique_ptr<Executable> executable;
  };

  void Validate(const Request& request) const;
  Executable& FindOrPlan(std::span<const Feed> feeds, std::span<const Output> fetches,
                         std::span<const Operation> targets);

  const std::shared_ptr<GraphState> graph_;  // first, so that the plugins outlive all kernels
  ThreadPool& pool_;
  const int threads_;
  const std::shared_ptr<BufferPool> buffers_ = std::make_shared<BufferPool>();
  RecordTable records_;
  Signal signal_;

  std::atomic<bool> closing_ = false;
  std::shared_mutex running_;  // held shared by each run, so that Close can wait for them

  std::shared_mutex plans_mutex_;
  std::unordered_multimap<size_t, Entry> plans_;  // by a hash of the request
  // Guarded by the library's mutex.
  std::map<std::shared_ptr<const Body>, std::unique_ptr<Executable>> callees_;
};

}  // namespace opdock::internal
