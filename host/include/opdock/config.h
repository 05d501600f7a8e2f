// Which plugins a runtime loads, and where nodes run. docs/config.md describes the file.
#pragma once

#include <opdock/attr.h>

#include <filesystem>

namespace opdock {

struct PluginConfig {
  std::string name;
  std::filesystem::path path;  // empty: <name>.so among the installed plugins
  bool optional = false;       // go on without it, with a warning, if it does not load
  Attrs options;
  bool watch = false;  // swap in each new build of the file
};

// Sends the nodes that match to one plugin. Patterns are shell globs, and an empty list matches
// all.
struct PlacementRule {
  std::vector<std::string> ops;
  std::vector<std::string> nodes;
  std::string plugin;
};

// What to do when a rule's plugin cannot run a node.
enum class Fallback : uint8_t { kAllow, kWarn, kError };

struct Config {
  // Relative paths in the file start at its folder.
  static Config FromFile(const std::filesystem::path& path);
  // The file that OPDOCK_CONFIG names. Without one: the defaults, and cpu-onednn if it is
  // installed.
  static Config FromEnvironment();

  int threads = 0;  // 0: as many as the process may use
  Fallback fallback = Fallback::kWarn;
  // Whether std-ops, checkpoint and cpu-portable load without being listed.
  bool defaults = true;
  std::vector<PluginConfig> plugins;   // in order of preference
  std::vector<PlacementRule> rules;    // the first that matches a node wins
  std::filesystem::path watched_file;  // if set, each new version of this config file is applied
};

}  // namespace opdock
