// What a Session owns: its records, its plans and their memory.
#pragma once

#include "base/thread_pool.h"
#include "exec/plan_set.h"

namespace opdock::internal {

// The state that runs read and change. Sessions may share it.
struct SessionStore {
  RecordTable records;
  RestoreGate gate;
};

// Thread-safe.
class SessionState final : public Subscriber, public IdleMemory {
 public:
  SessionState(std::shared_ptr<GraphState> graph, ThreadPool& pool, const SessionOptions& options,
               std::shared_ptr<SessionStore> store, std::unique_ptr<SessionObserver> observer);
  ~SessionState();

  std::vector<Tensor> Run(const RunArguments& arguments, const RunOptions& options);
  // The run itself, on the plans and records of `run`.
  static std::vector<Tensor> Execute(RunContext& run, Executable& executable,
                                     std::span<const Feed> feeds);
  void Close();

  GraphState& graph() const { return *graph_; }
  BufferPool& buffers() const { return *buffers_; }
  SessionObserver& observer() const { return *observer_; }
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

  Registry& registry() const { return graph_->library.registry(); }

  const std::shared_ptr<GraphState> graph_;
  const SessionOptions options_;
  ThreadPool& pool_;
  const int threads_;
  const std::shared_ptr<BufferPool> buffers_;
  const std::shared_ptr<SessionStore> store_;
  Signal signal_;

  std::atomic<bool> closing_ = false;
  SharedMutex running_;  // held shared by each run, so that Close can wait for them

  mutable Mutex plans_mutex_;
  std::shared_ptr<PlanSet> plans_ OPDOCK_GUARDED_BY(plans_mutex_);  // for new runs
  // During a switch, whose calls never overlap: the next plans, and then the last ones.
  std::shared_ptr<PlanSet> standby_;

  const std::unique_ptr<SessionObserver> observer_;  // last: it may have threads that use the rest
};

}  // namespace opdock::internal
