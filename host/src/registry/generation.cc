#include "registry/generation.h"

#include <fnmatch.h>

#include "base/errors.h"

namespace opdock::internal {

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
  for (const DeviceSpec& spec : plugin->devices()) {
    std::shared_ptr<Device> device;
    if (previous != nullptr) device = previous->FindDevice(spec);
    if (device == nullptr) device = std::make_shared<Device>(spec, plugin);
    devices_.push_back(std::move(device));
  }
}

std::shared_ptr<Device> Generation::FindDevice(const DeviceSpec& like) const {
  for (const std::shared_ptr<Device>& device : devices_) {
    if (device->plugin_name() == like.plugin && device->info().name == like.info.name &&
        device->info().ordinal == like.info.ordinal) {
      return device;
    }
  }
  return nullptr;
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
