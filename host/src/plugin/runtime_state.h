// What a Runtime owns: its config, its plugins, the registry of their ops, and the thread pool.
#pragma once

#include "base/thread_pool.h"
#include "plugin/plugin.h"

namespace opdock::internal {

// Constant after construction, but for the pool, and so thread-safe.
class RuntimeState {
 public:
  explicit RuntimeState(const Config& config);

  const Config& config() const { return config_; }
  ThreadPool& pool() { return pool_; }
  // In order of preference.
  const std::vector<std::unique_ptr<Plugin>>& plugins() const { return plugins_; }
  const std::unordered_map<std::string_view, const Op*>& ops() const { return ops_; }
  const Op* FindOp(std::string_view name) const;

 private:
  void Load(const PluginConfig& entry);

  Config config_;
  std::vector<std::unique_ptr<Plugin>> plugins_;
  std::unordered_map<std::string_view, const Op*> ops_;
  ThreadPool pool_;  // last, so that its threads end before any plugin is unmapped
};

}  // namespace opdock::internal
