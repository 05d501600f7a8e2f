// Which plugins a runtime loads, and where nodes run. docs/config.md describes the file.
#pragma once

#include <opdock/attr.h>
#include <opdock/comparison.h>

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
  int device = -1;  // the ordinal of one of the plugin's devices; negative leaves it open
};

// A candidate build that runs beside a plugin, on copies of a sample of the live runs.
struct ShadowConfig {
  std::string plugin;
  std::filesystem::path path;
  int every = 100;  // one run in this many, unless the last sample is still being compared
  double tolerance = kDefaultTolerance;
  bool watch = false;  // start afresh with each new build of the file
};

// A watched build first replays recent runs in a child process. See docs/hot-swap.md.
struct TrialConfig {
  bool enabled = true;
  double tolerance = kDefaultTolerance;
  // For the child to load, and again for each run. It holds for shadows and comparisons too.
  std::chrono::milliseconds timeout{30'000};
  std::filesystem::path cases;  // if set, a refusal saves the node and its inputs in this folder
};

// Where plugins keep what is slow to make, such as compiled code.
struct CacheConfig {
  bool enabled = true;
  std::filesystem::path folder;  // empty: opdock in $XDG_CACHE_HOME, or else in ~/.cache
};

// None of these changes what a graph means, so each can be turned off to find a fault.
struct Optimizations {
  bool merge = true;     // run equal nodes once
  bool fold = true;      // keep what depends only on constants, shapes and unchanged variables
  bool fuse = true;      // let plugins claim subgraphs
  bool reuse = true;     // let kernels write into inputs that nothing else will read
  bool programs = true;  // give warm runs a flat list of steps and one arena
  bool branches = true;  // let a program run independent branches side by side
};

// The folders, with all below them, in which ops may open files. With neither list, a loaded model
// is confined to its own files and the paths that it is fed, and other nodes are not confined.
struct FileAccess {
  // Once either list is there, the other counts as empty.
  bool is_set() const { return read || write; }

  std::optional<std::vector<std::filesystem::path>> read;
  std::optional<std::vector<std::filesystem::path>> write;  // ops may read these too
};

// What to do when a rule's plugin cannot run a node.
enum class Fallback : uint8_t { kAllow, kWarn, kError };

struct Config {
  // Relative paths in the file start at its folder.
  static Config FromFile(const std::filesystem::path& path);
  // The file that OPDOCK_CONFIG names, or else the defaults.
  static Config FromEnvironment();

  int threads = 0;  // 0: as many as the process may use
  Fallback fallback = Fallback::kWarn;
  // Whether std-ops, checkpoint, cpu-onednn and cpu-portable load without being listed. Listing
  // cpu-portable leaves cpu-onednn out: behind it, it would get no node.
  bool defaults = true;
  std::vector<PluginConfig> plugins;   // in order of preference
  std::vector<PlacementRule> rules;    // the first that matches a node wins
  std::filesystem::path watched_file;  // if set, each new version of this config file is applied
  std::optional<ShadowConfig> shadow;
  Optimizations optimize;
  size_t memory_limit = 0;  // in bytes; 0: the cgroup's limit, or else the machine's memory
  FileAccess files;
  std::filesystem::path profile;  // if set, runs are traced into this file
  TrialConfig trial;
  CacheConfig cache;
};

}  // namespace opdock
