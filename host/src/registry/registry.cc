#include "registry/registry.h"

#include "base/errors.h"

namespace opdock::internal {

Registry::Registry(const Config& config, const od_host& table)
    : host_{table, config.threads, std::make_shared<MemoryBudget>(config.memory_limit),
            config.cache.folder} {
  const auto load = [this](const PluginConfig& entry) {
    return std::make_shared<Plugin>(entry, host_, entry.watch ? CopyLibrary(entry) : nullptr);
  };
  current_ = std::make_shared<Generation>(config, load, nullptr);
}

std::shared_ptr<const Generation> Registry::current() const {
  const MutexLock lock(mutex_);
  return current_;
}

const Op* Registry::UseOp(std::string_view name) {
  const MutexLock lock(mutex_);
  if (const auto used = used_ops_.find(name); used != used_ops_.end()) return &used->second;
  const Op* op = current_->FindOp(name);
  if (op == nullptr) return nullptr;
  const Op lasting{.signature = op->signature, .role = op->role, .abi = {.flags = op->abi.flags}};
  return &used_ops_.emplace(name, lasting).first->second;
}

void Registry::RequireCompatible(const Generation& next) const {
  const MutexLock lock(mutex_);
  RequireCompatibleLocked(next);
}

void Registry::RequireCompatibleLocked(const Generation& next) const {
  for (const auto& [name, op] : used_ops_) {
    if (next.FindOp(name) == nullptr) {
      Fail(Code::kFailedPrecondition, "op {} is in use, but would no longer be defined", name);
    }
  }
  for (const auto& [name, before] : current_->ops()) {
    const Op* after = next.FindOp(name);
    if (after == nullptr || after == before) continue;
    if (after->signature.ToString() != before->signature.ToString() ||
        after->abi.flags != before->abi.flags) {
      Fail(Code::kFailedPrecondition,
           "the signature or the flags of op {} would change, which needs a restart: from {} to {}",
           name, before->signature.ToString(), after->signature.ToString());
    }
  }
}

void Registry::Subscribe(Subscriber& session) {
  const MutexLock lock(sessions_mutex_);
  session.Prepare(current(), "");
  session.Switch();
  sessions_.insert(&session);
}

void Registry::Unsubscribe(Subscriber& session) {
  const MutexLock lock(sessions_mutex_);
  assert(sessions_.contains(&session));
  sessions_.erase(&session);
}

void Registry::Install(const std::shared_ptr<const Generation>& next, std::string_view plugin,
                       const std::function<void()>& on_switch) {
  const MutexLock switching(sessions_mutex_);
  // Held to the end, so that no plugin is unmapped under `mutex_`.
  const std::shared_ptr<const Generation> old = current();
  try {
    RequireCompatible(*next);
    for (Subscriber* session : sessions_) session->Prepare(next, plugin);
    const MutexLock lock(mutex_);
    RequireCompatibleLocked(*next);  // graphs may have grown meanwhile
    for (Subscriber* session : sessions_) session->Switch();
    current_ = next;
  } catch (...) {
    for (Subscriber* session : sessions_) session->Discard();
    throw;
  }
  on_switch();
  for (Subscriber* session : sessions_) session->Discard();
}

}  // namespace opdock::internal
