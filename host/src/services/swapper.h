// Changing a runtime's plugins under live sessions: what to load, and what to tell of the outcome.
// The registry does the switch itself.
#pragma once

#include <opdock/log.h>

#include "registry/registry.h"
#include "services/file_changes.h"
#include "services/journal.h"
#include "services/replay/recent_runs.h"
#include "services/shadow/shadow.h"

namespace opdock::internal {

// Thread-safe. Each change is logged, and one that is refused also throws.
class Swapper {
 public:
  struct Active {
    std::shared_ptr<const Generation> generation;
    std::shared_ptr<Shadow> shadow;  // if the config has one
  };

  Swapper(Registry& registry, FileChanges& files, Journal& journal, RecentRuns& recent_runs);

  Active active() const;

  // See Runtime. A stop ends a trial.
  void Swap(const std::string& name, const std::filesystem::path& library,
            const SwapOptions& options, const std::stop_token& stop = {});
  void RollBack(const std::string& name);
  void Apply(const Config& config) { Apply(config, {}); }
  void WaitForBuild(const std::string& name, const std::string& build_id,
                    std::chrono::milliseconds timeout) const;

  // For a watched file. Builds that are new to the runtime get a trial, unless the file says no.
  void ApplyFile(const std::filesystem::path& config_file, const std::stop_token& stop);
  void ReloadShadow();

 private:
  struct Refusal {
    std::string build_id;
    Error error;
  };

  using Copies = std::map<std::string, SharedFile>;  // by plugin

  SharedFile Copy(const PluginConfig& entry);
  // Returns the copies that were tried, so that no later build of their files is loaded untried.
  Copies TryNewBuilds(const Config& config, const std::stop_token& stop);
  void Apply(const Config& config, const Copies& tried);
  // The shadow that the config of `next` asks for, with the candidate of `old` if that fits.
  std::shared_ptr<Shadow> LoadShadow(const std::shared_ptr<const Generation>& next,
                                     const Shadow* old);
  void Replace(const std::shared_ptr<const Plugin>& plugin) OPDOCK_REQUIRES(swap_mutex_);
  void Install(const Active& next, std::string_view plugin) OPDOCK_REQUIRES(swap_mutex_);
  void Announce(const Active& next);
  static void WarnOfOldCode(const Plugin& fresh, const Generation& old);
  void LogOutcome(LogLevel level, std::string line);
  void LogKept(std::string_view what);  // in a catch block

  Registry& registry_;
  FileChanges& files_;
  Journal& journal_;
  RecentRuns& recent_runs_;

  Mutex swap_mutex_;  // held throughout a change, before the registry's locks
  // By name, to roll back to.
  std::map<std::string, std::shared_ptr<const Plugin>> previous_ OPDOCK_GUARDED_BY(swap_mutex_);

  mutable Mutex mutex_;  // held briefly
  mutable ConditionVariable outcome_;
  Active active_ OPDOCK_GUARDED_BY(mutex_);
  // By plugin, the latest since it was last swapped.
  std::map<std::string, Refusal> refusals_ OPDOCK_GUARDED_BY(mutex_);
};

}  // namespace opdock::internal
