#include <set>

#include "base/cpu_count.h"
#include "base/errors.h"
#include "plugin/runtime_state.h"

namespace opdock {
namespace internal {
namespace {

constexpr int kMostThreads = 1024;

// Checks a config, and spells out what it leaves to defaults.
Config Complete(Config config) {
  Require(config.threads >= 0 && config.threads <= kMostThreads,
          "threads is {}, but must be from 1 to {}", config.threads, kMostThreads);
  if (config.threads == 0) config.threads = UsableCpuCount();

  std::set<std::string> listed;
  for (const PluginConfig& plugin : config.plugins) {
    Require(!plugin.name.empty() && plugin.name.find('/') == std::string::npos,
            "'{}' is no name for a plugin; its file goes in `path`", plugin.name);
    Require(listed.insert(plugin.name).second, "plugin '{}' is listed twice", plugin.name);
  }
  if (config.defaults) {
    if (listed.insert("std-ops").second) config.plugins.insert(config.plugins.begin(), {"std-ops"});
    for (const char* name : {"checkpoint", "cpu-portable"}) {
      if (listed.insert(name).second) config.plugins.push_back({name});
    }
  }
  for (const PlacementRule& rule : config.rules) {
    Require(listed.contains(rule.plugin), "a rule names plugin '{}', which is not listed{}",
            rule.plugin, Suggestion(rule.plugin, std::vector(listed.begin(), listed.end())));
  }
  return config;
}

}  // namespace

RuntimeState::RuntimeState(const Config& config)
    : config_(Complete(config)), pool_(config_.threads) {
  for (const PluginConfig& entry : config_.plugins) {
    try {
      Load(entry);
    } catch (const Error& error) {
      if (!entry.optional) throw;
      Log(OD_LOG_WARNING, fmt::format("going on without optional {}", error.what()));
    }
  }
}

void RuntimeState::Load(const PluginConfig& entry) {
  auto plugin = std::make_unique<Plugin>(entry, config_.threads);
  // Two builds of one plugin may be listed side by side. The preferred one then defines their ops.
  std::unordered_map<std::string_view, const Op*> added;
  for (const Op& op : plugin->ops()) {
    const std::string& name = op.signature.name;
    const Op* earlier = FindOp(name);
    if (!added.emplace(name, &op).second) {
      Fail(Code::kAlreadyExists, "plugin '{}' defines op {} twice", entry.name, name);
    }
    if (earlier != nullptr && earlier->signature.ToString() != op.signature.ToString()) {
      Fail(Code::kAlreadyExists,
           "plugin '{}' defines op {} differently from plugin '{}'. Rename the op, or register "
           "only a kernel for it",
           entry.name, name, earlier->plugin->name());
    }
  }
  plugins_.push_back(std::move(plugin));
  ops_.merge(added);
}

const Op* RuntimeState::FindOp(std::string_view name) const {
  const auto found = ops_.find(name);
  return found != ops_.end() ? found->second : nullptr;
}

}  // namespace internal

std::string_view Version() { return OPDOCK_VERSION; }

Runtime::Runtime(const Config& config) : state_(std::make_shared<internal::RuntimeState>(config)) {}

int Runtime::threads() const { return state_->config().threads; }

std::vector<PluginInfo> Runtime::Plugins() const {
  std::vector<PluginInfo> infos;
  for (const auto& plugin : state_->plugins()) infos.push_back(plugin->Describe());
  return infos;
}

std::vector<OpInfo> Runtime::Ops() const {
  const std::map sorted(state_->ops().begin(), state_->ops().end());
  std::vector<OpInfo> infos;
  infos.reserve(sorted.size());
  for (const auto& [name, op] : sorted) {
    infos.push_back({op->signature, op->summary, op->plugin->name(), op->Has(OD_OP_STATEFUL),
                     op->abi.gradient != nullptr});
  }
  return infos;
}

}  // namespace opdock
