#include "registry/complete_config.h"

#include <cstdlib>
#include <set>

#include "base/errors.h"
#include "base/machine.h"
#include "registry/plugin.h"

namespace opdock::internal {
namespace {

// Empty if the user has no home.
std::filesystem::path DefaultCacheFolder() {
  const std::filesystem::path caches = TextOrEmpty(secure_getenv("XDG_CACHE_HOME"));
  if (caches.is_absolute()) return caches / "opdock";
  const std::filesystem::path home = TextOrEmpty(secure_getenv("HOME"));
  if (home.is_absolute()) return home / ".cache/opdock";
  return {};
}

CacheConfig Complete(CacheConfig cache) {
  if (cache.folder.empty()) cache.folder = DefaultCacheFolder();
  if (!cache.enabled || cache.folder.empty()) return {.enabled = false};
  return {.folder = std::filesystem::absolute(cache.folder)};
}

}  // namespace

std::vector<PluginConfig> WithDefaultPlugins(const Config& config) {
  std::vector<PluginConfig> plugins = config.plugins;
  if (!config.defaults) return plugins;
  const auto lacks = [&](std::string_view name) {
    return std::ranges::count(plugins, name, &PluginConfig::name) == 0;
  };
  if (lacks("std-ops")) plugins.insert(plugins.begin(), {"std-ops"});
  const auto add_if_installed = [&](const char* name) {
    std::error_code ignored;
    if (lacks(name) && std::filesystem::exists(InstalledPluginPath(name), ignored)) {
      plugins.push_back({.name = name, .optional = true});
    }
  };
  if (lacks("cpu-portable")) add_if_installed("cpu-onednn");
  if (lacks("checkpoint")) plugins.push_back({"checkpoint"});
  for (const AddOn& add_on : kAddOns) add_if_installed(add_on.name);
  if (lacks("cpu-portable")) plugins.push_back({"cpu-portable"});
  return plugins;
}

Config Complete(Config config) {
  constexpr int kMostThreads = 1024;
  Require(config.threads >= 0 && config.threads <= kMostThreads,
          "threads is {}, but must be from 1 to {}", config.threads, kMostThreads);
  if (config.threads == 0) config.threads = UsableCpuCount();

  config.plugins = WithDefaultPlugins(config);
  std::set<std::string> listed;
  for (const PluginConfig& plugin : config.plugins) {
    Require(!plugin.name.empty() && plugin.name.find('/') == std::string::npos,
            "'{}' is no name for a plugin; its file goes in `path`", plugin.name);
    Require(listed.insert(plugin.name).second, "plugin '{}' is listed twice", plugin.name);
  }
  for (PluginConfig& plugin : config.plugins) {
    if (plugin.path.empty()) plugin.path = InstalledPluginPath(plugin.name);
    plugin.path = std::filesystem::absolute(plugin.path);
  }
  for (const PlacementRule& rule : config.rules) {
    Require(listed.contains(rule.plugin), "a rule names plugin '{}', which is not listed{}",
            rule.plugin, Suggestion(rule.plugin, std::vector(listed.begin(), listed.end())));
  }
  if (config.shadow) {
    ShadowConfig& shadow = *config.shadow;
    Require(listed.contains(shadow.plugin), "the shadow names plugin '{}', which is not listed{}",
            shadow.plugin, Suggestion(shadow.plugin, std::vector(listed.begin(), listed.end())));
    Require(!shadow.path.empty() && shadow.every >= 1 && shadow.tolerance >= 0,
            "the shadow needs a path, `every` from 1 and a tolerance from 0");
    shadow.path = std::filesystem::absolute(shadow.path);
  }
  Require(config.trial.tolerance >= 0 && config.trial.timeout.count() > 0 &&
              config.trial.timeout <= std::chrono::days(1),
          "the trial needs a tolerance from 0, and a positive timeout of at most a day");
  if (!config.trial.cases.empty())
    config.trial.cases = std::filesystem::absolute(config.trial.cases);
  config.cache = Complete(config.cache);
  if (config.memory_limit == 0) config.memory_limit = UsableMemory();
  return config;
}

}  // namespace opdock::internal
