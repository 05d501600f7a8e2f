// One loaded plugin, and the host's copies of what it registered.
#pragma once

#include <opdock/config.h>
#include <opdock/runtime.h>

#include <atomic>
#include <cstring>
#include <deque>
#include <unordered_map>

#include "memory/device.h"
#include "memory/memory_budget.h"
#include "registry/plugin_file.h"

namespace opdock::internal {

class Plugin;

// For a string of the ABI that may be null.
inline std::string TextOrEmpty(const char* text) { return text != nullptr ? text : ""; }

// Copies a struct that a plugin filled, which may be shorter or longer than ours.
template <class Struct>
Struct ReadStruct(const Struct* theirs) {
  Struct ours{};
  if (theirs != nullptr) std::memcpy(&ours, theirs, std::min(sizeof ours, theirs->struct_size));
  return ours;
}

// How the host treats an op's nodes. Every role but kKernel is graph structure.
enum class Role : uint8_t {
  kKernel,
  kPlaceholder,
  kConst,
  kForward,
  kSwitch,
  kMerge,
  kEnter,
  kExit,
  kNextIteration,
  kTrigger,  // live even if its control inputs are dead
  kPartitionedCall,
  kSymbolicGradient,
  kIf,
  kCase,
  kWhile,
  kFunction,  // a function of the graph, called by name
  kArgument,  // of a function's body
  kOpaque,    // imported, but defined by no plugin
};

struct Op {
  Signature signature;
  std::string summary;
  Role role = Role::kKernel;
  od_op abi{};  // flags and functions
  const Plugin* plugin = nullptr;

  bool Has(uint32_t flag) const { return (abi.flags & flag) != 0; }
};

struct Kernel {
  static Kernel FromAbi(const od_kernel* raw, const Plugin& plugin);

  std::string op;
  std::string device;                                         // empty for the host's CPU
  std::vector<std::pair<std::string, uint64_t>> constraints;  // attribute, set of dtypes
  od_kernel abi{};                                            // functions
  const Plugin* plugin = nullptr;
};

struct GradientFunction {
  void* data = nullptr;
  od_status* (*function)(void* data, const od_gradient* task) = nullptr;
};

// What all plugins of a runtime are loaded into.
struct PluginHost {
  const od_host& table;
  int threads;
  std::shared_ptr<MemoryBudget> budget;
  std::filesystem::path cache_folder;  // empty for none
};

// Constant once loaded, and so thread-safe.
class Plugin {
 public:
  // Loads `copy`, or without one the library at the config's absolute path, and runs its `init`. On
  // failure nothing of it remains.
  Plugin(PluginConfig config, const PluginHost& host, SharedFile copy = nullptr);
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;
  ~Plugin();

  static Plugin& Of(const od_load* load) { return *reinterpret_cast<const Load*>(load)->plugin; }

  const std::string& name() const { return config_.name; }
  const PluginConfig& config() const { return config_; }
  const std::string& build_id() const { return build_id_; }
  const std::filesystem::path& file() const { return copy_ != nullptr ? *copy_ : config_.path; }
  const SharedFile& copy() const { return copy_; }
  const std::deque<Op>& ops() const { return ops_; }
  const std::vector<od_claimer>& claimers() const { return claimers_; }
  const std::vector<DeviceSpec>& devices() const { return devices_; }
  MemoryBudget& budget() const { return *budget_; }
  std::span<const Kernel> KernelsOf(const std::string& op) const;
  // The one that it registered for the op, apart from any definition.
  GradientFunction GradientOf(const std::string& op) const;
  // The libraries that it needs, and that the process had loaded before their files last changed.
  std::vector<std::string> StaleLibraries() const;
  PluginInfo Describe() const;

  // These work only during `init`.
  void Register(const od_op* op);
  void Register(const od_kernel* kernel);
  void Register(const od_claimer* claimer);
  void Register(const od_device* device);
  void Register(const char* op, GradientFunction gradient);

  std::atomic<size_t> cache_bytes = 0;

 private:
  class Library;
  struct Load {
    od_load raw;
    Plugin* plugin;
  };

  void Open();
  void RequireLoading() const;

  PluginConfig config_;
  std::shared_ptr<MemoryBudget> budget_;
  std::string folder_;
  std::string cache_folder_;
  std::vector<od_attr> options_;
  Load load_{};
  SharedFile copy_;
  std::string build_id_;
  std::unique_ptr<Library> library_;
  od_plugin abi_{};
  void* instance_ = nullptr;
  bool is_loaded_ = false;

  std::deque<Op> ops_;
  std::unordered_map<std::string, std::vector<Kernel>> kernels_;
  std::unordered_map<std::string, GradientFunction> gradients_;
  std::vector<od_claimer> claimers_;
  std::vector<DeviceSpec> devices_;
};

// A private copy of the entry's library. Throws if the file is missing, damaged or unfit.
SharedFile CopyLibrary(const PluginConfig& entry);

// Fills in the ABI's functions for statuses, the log, caches and registration.
void AddRegistryEntries(od_host& host);

// The folder of libopdock.
const std::filesystem::path& HostFolder();

// The first <name>.so on the search path that docs/installing.md gives, or where it would be.
std::filesystem::path InstalledPluginPath(const std::string& name);

}  // namespace opdock::internal
