#include "registry/generation.h"

#include <fnmatch.h>

#include <set>

#include "base/errors.h"
#include "base/machine.h"

namespace opdock::internal {

std::vector<PluginConfig> WithDefaultPlugins(const Config& config) {
  std::vector<PluginConfig> plugins = config.plugins;
  if (!config.defaults) return plugins;
  const auto lacks = [&](std::string_view name) {
    return std::ranges::count(plugins, name, &PluginConfig::name) == 0;
  };
  if (lacks("std-ops")) plugins.insert(plugins.begin(), {"std-ops"});
  std::error_code ignored;
  if (lacks("cpu-onednn") && lacks("cpu-portable") &&
      std::filesystem::exists(InstalledPluginPath("cpu-onednn"), ignored)) {
    plugins.push_back({.name = "cpu-onednn", .optional = true});
  }
  if (lacks("checkpoint")) plugins.push_back({"checkpoint"});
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
    plugin.path = std::filesystem::absolute(plugin.path.empty() ? InstalledPluginPath(plugin.name)
                                                                : plugin.path);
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
  if (config.memory_limit == 0) config.memory_limit = UsableMemory();
  return config;
}

Generation::Generation(Config config, const Source& source, const Generation* previous)
    : config_(std::move(config)) {
  for (const PluginConfig& entry : config_.plugins) {
    try {
      if (std::shared_ptr<const Plugin> plugin = source(entry)) Add(std::move(plugin));
    } catch (const Error& error) {
      if (!entry.optional) throw;
      Log(LogLevel::kWarning, fmt::format("going on without optional {}", error.what()));
    }
  }
  for (const std::shared_ptr<const Plugin>& plugin : plugins_) AddDevices(plugin, previous);
}

void Generation::AddDevices(const std::shared_ptr<const Plugin>& plugin,
                            const Generation* previous) {
  const std::span earlier = previous != nullptr ? std::span(previous->devices_)
                                                : std::span<const std::shared_ptr<Device>>();
  for (const DeviceSpec& spec : plugin->devices()) {
    const auto same = std::ranges::find_if(earlier, [&](const std::shared_ptr<Device>& device) {
      return device->plugin_name() == plugin->name() && device->info().name == spec.info.name &&
             device->info().ordinal == spec.info.ordinal;
    });
    devices_.push_back(same != earlier.end() ? *same : std::make_shared<Device>(spec, plugin));
  }
}

void Generation::Add(std::shared_ptr<const Plugin> plugin) {
  // Two builds of one plugin may be listed side by side. The preferred one then defines their ops.
  std::unordered_map<std::string_view, const Op*> added;
  for (const Op& op : plugin->ops()) {
    const std::string& name = op.signature.name;
    const Op* earlier = FindOp(name);
    if (!added.emplace(name, &op).second) {
      Fail(Code::kAlreadyExists, "plugin '{}' defines op {} twice", plugin->name(), name);
    }
    if (earlier != nullptr && earlier->signature.ToString() != op.signature.ToString()) {
      Fail(Code::kAlreadyExists,
           "plugin '{}' defines op {} differently from plugin '{}'. Rename the op, or register "
           "only a kernel for it",
           plugin->name(), name, earlier->plugin->name());
    }
  }
  plugins_.push_back(std::move(plugin));
  ops_.merge(added);
}

void Generation::WarnOfIdleRules() const {
  for (const PlacementRule& rule : config_.rules) {
    std::vector<std::string> names;
    names.reserve(ops_.size());
    for (const auto& [name, op] : ops_) names.emplace_back(name);
    for (const std::string& pattern : rule.ops) {
      const auto fits = [&](const std::string& name) {
        return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
      };
      if (std::ranges::any_of(names, fits)) continue;
      Log(LogLevel::kWarning, fmt::format("the pattern '{}' of a rule matches no op{}", pattern,
                                          Suggestion(pattern, names)));
    }
  }
}

const Op* Generation::FindOp(std::string_view name) const {
  const auto found = ops_.find(name);
  return found != ops_.end() ? found->second : nullptr;
}

std::shared_ptr<const Plugin> Generation::FindPlugin(std::string_view name) const {
  const auto found = std::ranges::find(plugins_, name, &Plugin::name);
  return found != plugins_.end() ? *found : nullptr;
}

}  // namespace opdock::internal
