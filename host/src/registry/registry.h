// A runtime's plugins, and the switch from one generation of them to the next.
//
// A switch has three phases. First every session makes its plans anew on the next generation, while
// runs go on. If all can, they turn to those plans under one lock. Last they drop the old plans,
// and a build is unmapped when the last run on it has ended.
//
// Locks are taken in this order: `sessions_mutex_`, a graph's mutex, `mutex_`.
#pragma once

#include <set>

#include "registry/generation.h"

namespace opdock::internal {

// A session, as a switch sees it. The calls come in this order, and never overlap.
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
class Registry {
 public:
  // Loads the plugins of a complete config, and hands them `table`.
  Registry(const Config& config, const od_host& table);

  const PluginHost& host() const { return host_; }
  const std::shared_ptr<MemoryBudget>& budget() const { return host_.budget; }
  std::shared_ptr<const Generation> current() const;

  // The op's signature, role and flags, for nodes to point to, or null. From now on no generation
  // may drop or change it. Its functions belong to a build, and so come from current().
  const Op* UseOp(std::string_view name);
  // Throws if `next` drops an op that is in use, or changes any op.
  void RequireCompatible(const Generation& next) const;

  // Subscribing switches the session to the current generation.
  void Subscribe(Subscriber& session);
  void Unsubscribe(Subscriber& session);
  // Makes `next` current, or throws and changes nothing. For `plugin`, see Subscriber::Prepare.
  // `on_switch` is called before the last phase, which may take a while.
  void Install(const std::shared_ptr<const Generation>& next, std::string_view plugin,
               const std::function<void()>& on_switch);

  // Devices tell plans apart by these numbers, which start at 1.
  uint64_t NewPlanId() { return ++plan_count_; }
  uint64_t plan_count() const { return plan_count_; }

 private:
  void RequireCompatibleLocked(const Generation& next) const OPDOCK_REQUIRES(mutex_);

  const PluginHost host_;
  std::atomic<uint64_t> plan_count_ = 0;

  Mutex sessions_mutex_;  // held throughout a switch
  std::set<Subscriber*> sessions_ OPDOCK_GUARDED_BY(sessions_mutex_);

  mutable Mutex mutex_;  // held briefly
  std::shared_ptr<const Generation> current_ OPDOCK_GUARDED_BY(mutex_);
  std::map<std::string, Op, std::less<>> used_ops_ OPDOCK_GUARDED_BY(mutex_);
};

}  // namespace opdock::internal
