// What a Session owns: its records, its plans and their memory.
#pragma once

#include <shared_mutex>

#include "exec/plan_set.h"
#include "services/shadow/sampler.h"

namespace opdock::internal {

// The state that runs read and change. Sessions may share it.
struct SessionStore {
  RecordTable records;
  RestoreGate gate;
};

// Thread-safe.
class SessionState final : public Subscriber, public IdleMemory {
 public:
  SessionState(std::shared_ptr<GraphState> graph, const SessionOptions& options,
               std::shared_ptr<SessionStore> store);
  ~SessionState();

  std::vector<Tensor> Run(std::span<const Feed> feeds, std::span<const Output> fetches,
                          std::span<const Operation> targets, const RunOptions& options);
  // The run itself, on the plans and records of `run`.
  static std::vector<Tensor> Execute(RunContext& run, Executable& executable,
                                     std::span<const Feed> feeds);
  void Close();

  GraphState& graph() const { return *graph_; }
  // Plans that keep nothing between runs.
  std::unique_ptr<PlanSet> NewRehearsalPlans(std::shared_ptr<const Generation> generation) const;

  std::shared_ptr<PlanSet> plans() const;
  ThreadPool& pool() const { return pool_; }
  int threads() const { return threads_; }
  // Above the number of any worker that runs this session's chunks.
  int worker_limit() const { return threads_ == 1 ? 1 : pool_.size(); }
  const SessionOptions& options() const { return options_; }
  const std::shared_ptr<SessionStore>& store() const { return store_; }
  RecordTable& records() { return store_->records; }
  Signal& signal() { return signal_; }

  // Blocks while the signal's epoch is `seen` and the run may go on. Returns the new epoch.
  uint64_t AwaitChange(RunContext& run, uint64_t seen);

 private:
  void Prepare(const std::shared_ptr<const Generation>& next, std::string_view plugin) override;
  void Switch() override;
  void Discard() override;
  void DropIdle() override;
  void DropPlans() override;

  uint64_t SleepWhileUnchanged(const RunContext& run, uint64_t seen);

  RuntimeState& runtime() const { return graph_->library.runtime(); }

  const std::shared_ptr<GraphState> graph_;
  const SessionOptions options_;
  ThreadPool& pool_;
  const int threads_;
  const std::shared_ptr<BufferPool> buffers_;
  const std::shared_ptr<SessionStore> store_;
  Signal signal_;

  std::atomic<bool> closing_ = false;
  std::shared_mutex running_;  // held shared by each run, so that Close can wait for them

  mutable std::mutex plans_mutex_;
  std::shared_ptr<PlanSet> plans_;    // for new runs
  std::shared_ptr<PlanSet> standby_;  // during a swap: the next plans, and then the last ones

  Sampler sampler_{*this};  // last: its thread uses the rest
};

}  // namespace opdock::internal
