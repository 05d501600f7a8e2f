// The plugins that serve a runtime from one swap to the next.
#pragma once

#include <functional>

#include "plugin/plugin.h"

namespace opdock::internal {

// Immutable. Whoever calls into a plugin holds a generation, and so keeps the plugin loaded.
class Generation {
 public:
  // Gives the plugin for an entry of the config, or null to go without it.
  using Source = std::function<std::shared_ptr<const Plugin>(const PluginConfig&)>;

  // `config` must be complete. An optional plugin that throws is left out, with a warning.
  Generation(Config config, const Source& source);

  const Config& config() const { return config_; }
  // In order of preference.
  const std::vector<std::shared_ptr<const Plugin>>& plugins() const { return plugins_; }
  const std::unordered_map<std::string_view, const Op*>& ops() const { return ops_; }
  const Op* FindOp(std::string_view name) const;
  std::shared_ptr<const Plugin> FindPlugin(std::string_view name) const;

  // Logs each op pattern of a rule that fits no op, as a typo would.
  void WarnOfIdleRules() const;

 private:
  void Add(std::shared_ptr<const Plugin> plugin);

  Config config_;
  std::vector<std::shared_ptr<const Plugin>> plugins_;
  std::unordered_map<std::string_view, const Op*> ops_;
};

// Checks a config, and spells out its plugins, their paths and the number of threads.
Config Complete(Config config);

}  // namespace opdock::internal
