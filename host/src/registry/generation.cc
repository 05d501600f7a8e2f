#include "registry/generation.h"

#include <fnmatch.h>

#include <utility>

#include "base/errors.h"
#include "registry/extension.h"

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
  std::unordered_map<std::string_view, const Op*> added;
  for (const Op& op : plugin->ops()) {
    const std::string& name = op.signature.name;
    const Op* earlier = FindOp(name);
    if (!added.emplace(name, &op).second) {
      Fail(Code::kAlreadyExists, "plugin '{}' defines op {} twice", plugin->name(), name);
    }
    if (earlier != nullptr && !Extends(earlier->signature, op.signature) &&
        !Extends(op.signature, earlier->signature)) {
      Fail(Code::kAlreadyExists,
           "plugin '{}' defines op {} differently from plugin '{}'. One definition may only add "
           "attributes with defaults to the other, or allow more values. Rename the op, or "
           "register only a kernel for it",
           plugin->name(), name, earlier->plugin->name());
    }
  }
  plugins_.push_back(std::move(plugin));
  ops_.merge(added);
  for (auto [name, op] : added) {  // those that were there already
    const Op*& widest = ops_.at(name);
    if (!Extends(widest->signature, op->signature)) std::swap(widest, op);
    other_definitions_.emplace(name, op);
  }
}

const AttrSpec* Generation::FindUnknownAttr(const Plugin& plugin, const Op& op,
                                            const Attrs& attrs) const {
  const auto [first, end] = other_definitions_.equal_range(op.signature.name);
  if (first == end || FindOp(op.signature.name)->plugin == &plugin) return nullptr;
  const AttrSpec* unknown_to_some = nullptr;
  for (auto other = first; other != end; ++other) {
    const AttrSpec* unknown = FindNewAttr(op.signature, other->second->signature, attrs);
    if (other->second->plugin == &plugin) return unknown;
    if (unknown != nullptr) unknown_to_some = unknown;
  }
  return unknown_to_some;
}

GradientFunction Generation::FindGradient(const Op& op, const Attrs& attrs) const {
  const std::string& name = op.signature.name;
  std::vector<const Op*> definitions = {FindOp(name)};
  for (auto [other, end] = other_definitions_.equal_range(name); other != end; ++other) {
    definitions.push_back(other->second);
  }
  for (const std::shared_ptr<const Plugin>& plugin : plugins_) {
    if (FindUnknownAttr(*plugin, op, attrs) != nullptr) continue;
    if (const GradientFunction given = plugin->GradientOf(name); given.function != nullptr)
      return given;
    for (const Op* own : definitions) {
      if (own->plugin == plugin.get() && own->abi.gradient != nullptr)
        return {own->abi.data, own->abi.gradient};
    }
  }
  return {};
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
