#include "services/swapper.h"

#include "base/errors.h"
#include "registry/complete_config.h"
#include "services/replay/trial.h"

namespace opdock::internal {
namespace {

bool LoadsTheSame(const PluginConfig& loaded, const PluginConfig& wanted) {
  const bool needs_private_copy = wanted.watch && !loaded.watch;
  return HaveSameSource(loaded, wanted) && !needs_private_copy;
}

}  // namespace

Swapper::Swapper(Registry& registry, FileChanges& files, Journal& journal, RecentRuns& recent_runs)
    : registry_(registry),
      files_(files),
      journal_(journal),
      recent_runs_(recent_runs),
      active_{registry.current(), LoadShadow(registry.current(), nullptr)} {
  active_.generation->WarnOfIdleRules();
}

Swapper::Active Swapper::active() const {
  const MutexLock lock(mutex_);
  return active_;
}

void Swapper::LogOutcome(LogLevel level, std::string line) {
  std::ranges::replace(line, '\n', ' ');
  Log(level, line);
  journal_.AddSwap(level == LogLevel::kNotice, std::move(line));
}

void Swapper::LogKept(std::string_view what) {
  LogOutcome(LogLevel::kWarning, fmt::format("{} kept: {}", what, CurrentError().what()));
}

SharedFile Swapper::Copy(const PluginConfig& entry) {
  files_.NoteRead(entry.path);
  return CopyLibrary(entry);
}

std::shared_ptr<Shadow> Swapper::LoadShadow(const std::shared_ptr<const Generation>& next,
                                            const Shadow* old) try {
  const std::optional<ShadowConfig>& wanted = next->config().shadow;
  if (!wanted) return nullptr;
  if (old != nullptr && old->config().path == wanted->path)
    return std::make_shared<Shadow>(next, old->candidate());
  return std::make_shared<Shadow>(next, Copy({.name = wanted->plugin, .path = wanted->path}));
} catch (...) {
  RethrowIn("the shadow");
}

void Swapper::Install(const Active& next, std::string_view plugin) {
  const Active old = active();  // held to the end, so that no plugin is unmapped under `mutex_`
  registry_.Install(next.generation, plugin, [&] { Announce(next); });
  for (const std::shared_ptr<const Plugin>& fresh : next.generation->plugins()) {
    const std::shared_ptr<const Plugin> replaced = old.generation->FindPlugin(fresh->name());
    if (replaced != fresh) previous_[fresh->name()] = replaced;
  }
}

void Swapper::WarnOfOldCode(const Plugin& fresh, const Generation& old) {
  for (const std::shared_ptr<Device>& device : old.devices()) {
    if (device->plugin_name() != fresh.name() || device->build_id() == fresh.build_id()) continue;
    Log(LogLevel::kWarning,
        fmt::format("plugin '{}' has new kernels, but the memory, copies and queue of device {} "
                    "stay with build {} until a restart",
                    fresh.name(), device->label(), device->build_id()));
  }
  for (const std::string& library : fresh.StaleLibraries()) {
    Log(LogLevel::kWarning,
        fmt::format("plugin '{}' needs {}, which has a new build, but the old one stays until a "
                    "restart. Link it statically to swap it with the plugin",
                    fresh.name(), library));
  }
}

// The log comes first, so that whoever waits for a build finds its line.
void Swapper::Announce(const Active& next) {
  const std::shared_ptr<const Generation> old = active().generation;
  std::vector<std::string> swapped;
  for (const std::shared_ptr<const Plugin>& fresh : next.generation->plugins()) {
    if (old->FindPlugin(fresh->name()) == fresh) continue;
    swapped.push_back(fresh->name());
    LogOutcome(LogLevel::kNotice, fmt::format("plugin '{}' swapped to build {} ({})", fresh->name(),
                                              fresh->build_id(), fresh->config().path.string()));
    WarnOfOldCode(*fresh, *old);
  }
  const MutexLock lock(mutex_);
  active_ = next;
  for (const std::string& name : swapped) refusals_.erase(name);
  outcome_.notify_all();
}

void Swapper::Replace(const std::shared_ptr<const Plugin>& plugin) {
  const Active old = active();
  Config config = old.generation->config();
  const auto entry = std::ranges::find(config.plugins, plugin->name(), &PluginConfig::name);
  Require(entry != config.plugins.end(), "the config no longer lists it");
  entry->path = plugin->config().path;
  entry->options = plugin->config().options;
  // Being optional must not turn a refusal into a runtime without the plugin.
  for (PluginConfig& other : config.plugins) other.optional = false;
  const auto source = [&](const PluginConfig& wanted) {
    if (wanted.name == plugin->name()) return plugin;
    return old.generation->FindPlugin(wanted.name);
  };
  const auto next = std::make_shared<const Generation>(config, source, old.generation.get());
  Install({next, LoadShadow(next, old.shadow.get())}, plugin->name());
}

void Swapper::Swap(const std::string& name, const std::filesystem::path& library,
                   const SwapOptions& options, const std::stop_token& stop) {
  const std::vector<PluginConfig> entries = registry_.current()->config().plugins;
  const auto listed = std::ranges::find(entries, name, &PluginConfig::name);
  if (listed == entries.end()) Fail(Code::kNotFound, "the config lists no plugin '{}'", name);
  PluginConfig entry = *listed;
  if (!library.empty()) entry.path = std::filesystem::absolute(library);
  const std::string build_id = BuildIdIfAny(entry.path);
  try {
    const SharedFile copy = Copy(entry);
    if (options.trial) {
      const std::shared_ptr<const Generation> active = registry_.current();
      RunTrial(SetupFor(*active, name, entry.path, copy), active, recent_runs_, stop);
    }
    const MutexLock swapping(swap_mutex_);
    Replace(std::make_shared<Plugin>(entry, registry_.host(), copy));
  } catch (...) {
    LogKept("plugin '" + name + "'");
    const MutexLock lock(mutex_);
    refusals_.insert_or_assign(name, Refusal{build_id, CurrentError()});
    outcome_.notify_all();
    throw;
  }
}

void Swapper::RollBack(const std::string& name) {
  const MutexLock swapping(swap_mutex_);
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

void Swapper::Apply(const Config& config, const Copies& tried) {
  const MutexLock swapping(swap_mutex_);
  const Active old = active();
  try {
    const int threads = registry_.host().threads;
    Require(config.threads == 0 || config.threads == threads,
            "threads would change from {} to {}, which needs a restart", threads, config.threads);
    Config complete = Complete(config);
    const CacheConfig& cache = old.generation->config().cache;
    Require((config.cache.enabled && config.cache.folder.empty()) ||
                complete.cache.folder == cache.folder,
            "the cache would change, which needs a restart");
    complete.cache = cache;
    complete.threads = threads;
    // An optional plugin that works now must not be lost to a new build that does not.
    for (PluginConfig& entry : complete.plugins) {
      entry.optional &= old.generation->FindPlugin(entry.name) == nullptr;
    }
    const auto source = [&](const PluginConfig& entry) -> std::shared_ptr<const Plugin> {
      std::shared_ptr<const Plugin> loaded = old.generation->FindPlugin(entry.name);
      if (loaded != nullptr && LoadsTheSame(loaded->config(), entry)) return loaded;
      const SharedFile copy = tried.contains(entry.name) ? tried.at(entry.name) : Copy(entry);
      return std::make_shared<Plugin>(entry, registry_.host(), copy);
    };
    const auto next = std::make_shared<const Generation>(complete, source, old.generation.get());
    Install({next, LoadShadow(next, old.shadow.get())}, "");
    registry_.budget()->set_limit(complete.memory_limit);
  } catch (...) {
    LogKept("config");
    throw;
  }
  const std::shared_ptr<const Generation> current = registry_.current();
  std::erase_if(previous_, [&](const auto& entry) { return !current->FindPlugin(entry.first); });
  LogOutcome(LogLevel::kNotice, "config swapped");
  current->WarnOfIdleRules();
}

Swapper::Copies Swapper::TryNewBuilds(const Config& config, const std::stop_token& stop) {
  const std::shared_ptr<const Generation> active = registry_.current();
  Config complete = Complete(config);
  complete.threads = registry_.host().threads;
  Copies copies;
  for (const PluginConfig& entry : complete.plugins) {
    const std::shared_ptr<const Plugin> loaded = active->FindPlugin(entry.name);
    if (loaded != nullptr && LoadsTheSame(loaded->config(), entry)) continue;
    const std::string build_id = BuildIdIfAny(entry.path);
    const bool is_known = loaded != nullptr && loaded->build_id() == build_id;
    if (!is_known && !build_id.empty()) copies[entry.name] = Copy(entry);
  }
  if (!copies.empty()) RunTrial(SetupFor(complete, *active, copies), active, recent_runs_, stop);
  return copies;
}

void Swapper::ApplyFile(const std::filesystem::path& config_file, const std::stop_token& stop) {
  Config config;
  Copies tried;
  try {
    config = Config::FromFile(config_file);
    if (config.trial.enabled) tried = TryNewBuilds(config, stop);
  } catch (...) {
    LogKept("config");
    throw;
  }
  Apply(config, tried);
}

void Swapper::ReloadShadow() {
  const MutexLock swapping(swap_mutex_);
  const std::shared_ptr<const Generation> generation = registry_.current();
  try {
    // The generation stays, but a switch makes the sessions let go of the old candidate.
    Install({generation, LoadShadow(generation, nullptr)}, "");
  } catch (...) {
    LogKept("shadow");
    throw;
  }
  LogOutcome(LogLevel::kNotice, "shadow swapped");
}

void Swapper::WaitForBuild(const std::string& name, const std::string& build_id,
                           std::chrono::milliseconds timeout) const {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  const MutexLock lock(mutex_);
  while (true) {
    std::string active_build = "none";
    if (const auto plugin = active_.generation->FindPlugin(name)) active_build = plugin->build_id();
    if (active_build == build_id) return;
    if (refusals_.contains(name) && refusals_.at(name).build_id == build_id) {
      const Error& error = refusals_.at(name).error;
      Fail(error.code(), "build {} of plugin '{}' was refused: {}", build_id, name, error.what());
    }
    if (std::chrono::steady_clock::now() >= deadline) {
      Fail(Code::kDeadlineExceeded,
           "plugin '{}' is still at build {}, not {}; is it set to be watched?", name, active_build,
           build_id);
    }
    outcome_.wait_until(mutex_, deadline);
  }
}

}  // namespace opdock::internal
