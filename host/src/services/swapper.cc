// Going from one generation of plugins to the next, under live sessions.

#include "base/errors.h"
#include "services/runtime_state.h"
#include "services/shadow/shadow.h"

namespace opdock::internal {
namespace {

// The file may be too damaged to have one.
std::string BuildIdIfAny(const std::filesystem::path& library) {
  try {
    return BuildIdOf(library);
  } catch (const Error&) {
    return "";
  }
}

bool LoadsTheSame(const PluginConfig& a, const PluginConfig& b) {
  const auto options = [](const PluginConfig& entry) {
    return AttrValue(FunctionRef{"", entry.options}).ToString();
  };
  // One that starts to be watched must become a private copy.
  return a.path == b.path && options(a) == options(b) && (a.watch || !b.watch);
}

}  // namespace

void RuntimeState::LogOutcome(LogLevel level, std::string line) {
  std::ranges::replace(line, '\n', ' ');
  Log(level, line);
  journal_.AddSwap(level == LogLevel::kNotice, std::move(line));
}

void RuntimeState::LogKept(std::string_view what) {
  LogOutcome(LogLevel::kWarning, fmt::format("{} kept: {}", what, CurrentError().what()));
}

void RuntimeState::Subscribe(Subscriber& session) {
  const std::lock_guard lock(swap_mutex_);
  session.Prepare(current(), "");
  session.Switch();
  sessions_.insert(&session);
}

void RuntimeState::Unsubscribe(Subscriber& session) {
  const std::lock_guard lock(swap_mutex_);
  sessions_.erase(&session);
}

std::shared_ptr<const Plugin> RuntimeState::Load(const PluginConfig& entry,
                                                 Plugin::Loading loading) {
  loaded_[entry.path] = StampOf(entry.path);
  return std::make_shared<Plugin>(entry, threads_, budget_, loading);
}

std::shared_ptr<Generation> RuntimeState::LoadBeside(const Config& complete,
                                                     const Generation& old) {
  const auto source = [&](const PluginConfig& entry) {
    const std::shared_ptr<const Plugin> active = old.FindPlugin(entry.name);
    const bool stays = active != nullptr && LoadsTheSame(active->config(), entry);
    return stays ? active : Load(entry, Plugin::Loading::kCopy);
  };
  return std::make_shared<Generation>(complete, source, &old);
}

std::shared_ptr<const Generation> RuntimeState::Alternative(const Config& config) {
  const std::lock_guard swapping(swap_mutex_);
  std::shared_ptr<const Generation> other = LoadBeside(Complete(config), *current());
  const std::lock_guard lock(mutex_);
  RequireSameOps(*other);
  return other;
}

void RuntimeState::AttachShadow(Generation& next, const Generation* old) {
  if (!next.config().shadow) return;
  const ShadowConfig& wanted = *next.config().shadow;
  Config config = next.config();
  for (PluginConfig& entry : config.plugins) entry.optional = false;
  std::ranges::find(config.plugins, wanted.plugin, &PluginConfig::name)->path = wanted.path;
  const auto source = [&](const PluginConfig& entry) {
    if (entry.name != wanted.plugin) return next.FindPlugin(entry.name);
    const std::shared_ptr<const Plugin> earlier =
        old != nullptr && old->shadow != nullptr ? old->shadow->candidate()->FindPlugin(entry.name)
                                                 : nullptr;
    const bool stays = earlier != nullptr && LoadsTheSame(earlier->config(), entry);
    return stays ? earlier : Load(entry, Plugin::Loading::kCopy);
  };
  try {
    const auto candidate = std::make_shared<Generation>(config, source, &next);
    const std::lock_guard lock(mutex_);
    RequireSameOps(*candidate);
    next.shadow = std::make_shared<Shadow>(wanted, candidate);
  } catch (...) {
    RethrowIn("the shadow");
  }
}

void RuntimeState::ReloadShadow() {
  const std::lock_guard swapping(swap_mutex_);
  const std::shared_ptr<const Generation> old = current();
  try {
    const auto next = std::make_shared<Generation>(*old);
    AttachShadow(*next, nullptr);
    Install(next, "");
  } catch (...) {
    return LogKept("shadow");
  }
  LogOutcome(LogLevel::kNotice, "shadow swapped");
}

void RuntimeState::RequireSameOps(const Generation& next) const {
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

void RuntimeState::Install(const std::shared_ptr<const Generation>& next, std::string_view plugin) {
  // Held to the end, so that no plugin is unmapped under `mutex_`.
  const std::shared_ptr<const Generation> old = current();
  try {
    std::unique_lock lock(mutex_);
    RequireSameOps(*next);
    lock.unlock();
    for (Subscriber* session : sessions_) session->Prepare(next, plugin);
    lock.lock();
    RequireSameOps(*next);  // graphs may have grown meanwhile
    for (Subscriber* session : sessions_) session->Switch();
    current_ = next;
  } catch (...) {
    for (Subscriber* session : sessions_) session->Discard();
    throw;
  }
  for (const std::shared_ptr<const Plugin>& fresh : next->plugins()) {
    const std::shared_ptr<const Plugin> replaced = old->FindPlugin(fresh->name());
    if (replaced == fresh) continue;
    previous_[fresh->name()] = replaced;
    LogOutcome(LogLevel::kNotice, fmt::format("plugin '{}' swapped to build {} ({})", fresh->name(),
                                              fresh->build_id(), fresh->config().path.string()));
    const std::lock_guard lock(mutex_);
    refusals_.erase(fresh->name());
  }
  outcome_.notify_all();
  for (Subscriber* session : sessions_) session->Discard();
}

void RuntimeState::Replace(const std::shared_ptr<const Plugin>& plugin) {
  const std::shared_ptr<const Generation> old = current();
  Config config = old->config();
  const auto entry = std::ranges::find(config.plugins, plugin->name(), &PluginConfig::name);
  Require(entry != config.plugins.end(), "the config no longer lists it");
  entry->path = plugin->config().path;
  entry->options = plugin->config().options;
  // Being optional must not turn a refusal into a runtime without the plugin.
  for (PluginConfig& other : config.plugins) other.optional = false;
  const auto source = [&](const PluginConfig& wanted) {
    return wanted.name == plugin->name() ? plugin : old->FindPlugin(wanted.name);
  };
  const auto next = std::make_shared<Generation>(config, source, old.get());
  AttachShadow(*next, old.get());
  Install(next, plugin->name());
}

void RuntimeState::Swap(const std::string& name, const std::filesystem::path& library) {
  const std::lock_guard swapping(swap_mutex_);
  const std::vector<PluginConfig> entries = current()->config().plugins;
  const auto listed = std::ranges::find(entries, name, &PluginConfig::name);
  if (listed == entries.end()) Fail(Code::kNotFound, "the config lists no plugin '{}'", name);
  PluginConfig entry = *listed;
  if (!library.empty()) entry.path = std::filesystem::absolute(library);
  const std::string build_id = BuildIdIfAny(entry.path);
  try {
    Replace(Load(entry, Plugin::Loading::kCopy));
  } catch (...) {
    LogKept("plugin '" + name + "'");
    const std::lock_guard lock(mutex_);
    refusals_.insert_or_assign(name, Refusal{build_id, CurrentError()});
    outcome_.notify_all();
    throw;
  }
}

void RuntimeState::RollBack(const std::string& name) {
  const std::lock_guard swapping(swap_mutex_);
  try {
    const std::shared_ptr<const Plugin> previous = previous_[name];
    if (previous == nullptr) {
      Fail(Code::kFailedPrecondition, "plugin '{}' has no earlier build to roll back to", name);
    }
    Replace(previous);
  } catch (...) {
    LogKept("plugin '" + name + "'");
    throw;
  }
}

void RuntimeState::Apply(const Config& config) {
  const std::lock_guard swapping(swap_mutex_);
  const std::shared_ptr<const Generation> old = current();
  try {
    Require(config.threads == 0 || config.threads == threads_,
            "threads would change from {} to {}, which needs a restart", threads_, config.threads);
    Config complete = Complete(config);
    // An optional plugin that works now must not be lost to a new build that does not.
    for (PluginConfig& entry : complete.plugins) {
      entry.optional &= old->FindPlugin(entry.name) == nullptr;
    }
    const std::shared_ptr<Generation> next = LoadBeside(complete, *old);
    AttachShadow(*next, old.get());
    Install(next, "");
    budget_->set_limit(complete.memory_limit);
  } catch (...) {
    LogKept("config");
    throw;
  }
  std::erase_if(previous_, [&](const auto& entry) { return !current()->FindPlugin(entry.first); });
  LogOutcome(LogLevel::kNotice, "config swapped");
  current()->WarnOfIdleRules();
  WatchIfAsked();
}

void RuntimeState::WaitForBuild(const std::string& name, const std::string& build_id,
                                std::chrono::milliseconds timeout) const {
  const auto active_build = [&]() -> std::string {
    const std::shared_ptr<const Plugin> plugin = current_->FindPlugin(name);
    return plugin != nullptr ? plugin->build_id() : "none";
  };
  const auto is_refused = [&] {
    return refusals_.contains(name) && refusals_.at(name).build_id == build_id;
  };
  std::unique_lock lock(mutex_);
  outcome_.wait_for(lock, timeout, [&] { return active_build() == build_id || is_refused(); });
  if (active_build() == build_id) return;
  if (is_refused()) {
    const Error& error = refusals_.at(name).error;
    Fail(error.code(), "build {} of plugin '{}' was refused: {}", build_id, name, error.what());
  }
  Fail(Code::kDeadlineExceeded,
       "plugin '{}' is still at build {}, not {}; is it set to be watched?", name, active_build(),
       build_id);
}

}  // namespace opdock::internal
