// What a Runtime owns: the thread pool, the current generation of plugins, and the way to the next.
#pragma once

#include <opdock/log.h>

#include <condition_variable>
#include <set>

#include "base/thread_pool.h"
#include "registry/generation.h"
#include "services/journal.h"

namespace opdock::internal {

// A session, as a swap sees it. The calls come in this order, and never overlap.
class Subscriber {
 public:
  // Gets ready to run on `next`, or throws to refuse it. `plugin` is the one that is being
  // replaced, which must go on serving the nodes that it serves; empty for a new config.
  virtual void Prepare(const std::shared_ptr<const Generation>& next, std::string_view plugin) = 0;
  // Unless someone refused: new runs use `next` from now on.
  virtual void Switch() = 0;
  // Drops what was prepared, or what was replaced.
  virtual void Discard() = 0;

 protected:
  ~Subscriber() = default;
};

// Thread-safe.
class RuntimeState : public std::enable_shared_from_this<RuntimeState> {
 public:
  explicit RuntimeState(const Config& config);

  ThreadPool& pool() { return pool_; }
  const std::shared_ptr<MemoryBudget>& budget() const { return budget_; }
  Journal& journal() { return journal_; }
  std::shared_ptr<const Generation> current() const;
  // The plugins of another config, beside the current ones, which it shares where it can.
  std::shared_ptr<const Generation> Alternative(const Config& config);

  // The op's signature, role and flags, for nodes to point to. From now on no swap may drop or
  // change it. Its functions belong to a build, and so come from current().
  const Op* UseOp(std::string_view name);

  // Subscribing switches the session to the current generation.
  void Subscribe(Subscriber& session);
  void Unsubscribe(Subscriber& session);

  // See Runtime.
  void Swap(const std::string& name, const std::filesystem::path& library);
  void RollBack(const std::string& name);
  void Apply(const Config& config);
  void ReloadShadow();
  void WaitForBuild(const std::string& name, const std::string& build_id,
                    std::chrono::milliseconds timeout) const;

 private:
  struct Refusal {
    std::string build_id;
    Error error;
  };

  // These need `swap_mutex_`, or no other thread.
  std::shared_ptr<const Plugin> Load(const PluginConfig& entry, Plugin::Loading loading);
  std::shared_ptr<Generation> LoadBeside(const Config& complete, const Generation& old);
  // Gives `next` the shadow that its config asks for, with the candidate of `old` if that fits.
  void AttachShadow(Generation& next, const Generation* old);
  void Replace(const std::shared_ptr<const Plugin>& plugin);
  void Install(const std::shared_ptr<const Generation>& next, std::string_view plugin);
  void RequireSameOps(const Generation& next) const;  // needs `mutex_`
  void LogOutcome(LogLevel level, std::string line);
  void LogKept(std::string_view what);  // in a catch block
  void WatchIfAsked();

  // The watcher's thread.
  void Watch(const std::stop_token& stop);
  bool HasSettledChange(const std::filesystem::path& file);

  const int threads_;
  const std::shared_ptr<MemoryBudget> budget_ = std::make_shared<MemoryBudget>(0);
  Journal journal_;

  std::mutex swap_mutex_;  // held throughout a swap, before any graph's mutex
  std::set<Subscriber*> sessions_;
  std::map<std::string, std::shared_ptr<const Plugin>> previous_;  // by name, to roll back to
  std::map<std::filesystem::path, FileStamp> loaded_;  // each file as it was when last read
  std::map<std::filesystem::path, FileStamp> polled_;  // and when the watcher last looked

  mutable std::mutex mutex_;  // held briefly, after any graph's mutex
  mutable std::condition_variable outcome_;
  std::shared_ptr<const Generation> current_;
  std::map<std::string, Op, std::less<>> used_ops_;
  std::map<std::string, Refusal> refusals_;  // by plugin, the latest since it was last swapped

  // Last, so that their threads end before any plugin is unmapped.
  ThreadPool pool_;
  BackgroundThread watcher_;
};

}  // namespace opdock::internal
