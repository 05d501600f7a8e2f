// The plugins that serve a runtime from one swap to the next.
#pragma once

#include <functional>

#include "registry/plugin.h"

namespace opdock::internal {

// Immutable. Whoever calls into a plugin holds a generation, and so keeps the plugin
// loaded.
class Generation {
 public:
  // Gives the plugin for an entry of the config, or null to go without it.
  using Source = std::function<std::shared_ptr<const Plugin>(const PluginConfig&)>;

  // `config` must be complete. An optional plugin that throws is left out, with a warning. The
  // devices of `previous` stay with the builds that registered them.
  Generation(Config config, const Source& source, const Generation* previous);

  const Config& config() const { return config_; }
  // In order of preference.
  const std::vector<std::shared_ptr<const Plugin>>& plugins() const { return plugins_; }
  const std::unordered_map<std::string_view, const Op*>& ops() const { return ops_; }
  // Of several definitions, the one that extends the others, and then the preferred one.
  const Op* FindOp(std::string_view name) const;
  // An attribute of a node that the plugin would ignore, or null. A plugin knows its own definition
  // of an op or, without one, what all definitions share.
  const AttrSpec* FindUnknownAttr(const Plugin& plugin, const Op& op, const Attrs& attrs) const;
  // That of the first plugin that has one, and knows these attributes.
  GradientFunction FindGradient(const Op& op, const Attrs& attrs) const;
  std::shared_ptr<const Plugin> FindPlugin(std::string_view name) const;

  // In order of preference of their plugins.
  const std::vector<std::shared_ptr<Device>>& devices() const { return devices_; }

  // Logs each op pattern of a rule that fits no op, as a typo would.
  void WarnOfIdleRules() const;

 private:
  void Add(std::shared_ptr<const Plugin> plugin);
  void AddDevices(const std::shared_ptr<const Plugin>& plugin, const Generation* previous);
  std::shared_ptr<Device> FindDevice(const DeviceSpec& like) const;

  Config config_;
  std::vector<std::shared_ptr<const Plugin>> plugins_;
  std::unordered_map<std::string_view, const Op*> ops_;
  std::multimap<std::string_view, const Op*> other_definitions_;  // than those in `ops_`
  std::vector<std::shared_ptr<Device>> devices_;
};

}  // namespace opdock::internal
