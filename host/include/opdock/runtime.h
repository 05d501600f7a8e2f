// A set of loaded plugins and the threads that they share.
#pragma once

#include <opdock/config.h>
#include <opdock/signature.h>

#include <chrono>
#include <memory>

namespace opdock {

namespace internal {
class RuntimeState;
}

std::string_view Version();

// What tells one build of a plugin from another: the linker's build id in hex or, for a library
// without one, a hash of its bytes.
std::string BuildIdOf(const std::filesystem::path& library);

struct DeviceInfo {
  std::string name;
  int ordinal = 0;
  std::string description;
};

struct PluginInfo {
  std::string name;
  std::string version;
  std::filesystem::path path;
  std::string build_id;
  std::string abi_needed;  // such as "1.0"
  std::string abi_built;
  std::vector<std::string> defined_ops;  // sorted
  std::vector<std::string> kernel_ops;   // sorted
  std::vector<DeviceInfo> devices;
};

struct OpInfo {
  Signature signature;
  std::string summary;
  std::string plugin;  // that defines it
  bool is_stateful = false;
  bool has_gradient = false;
};

struct SwapOptions {
  bool trial = false;  // try the build in a child process first, as a watched one is
};

// Thread-safe. Copies refer to the same runtime, which lives until they, and its graphs and
// sessions, are gone. A process may have several runtimes; they share nothing.
class Runtime {
 public:
  explicit Runtime(const Config& config = Config::FromEnvironment());

  int threads() const;
  std::vector<PluginInfo> Plugins() const;  // in order of preference
  std::vector<OpInfo> Ops() const;          // sorted by name

  // These three change the plugins under live sessions. The new builds are loaded beside the old,
  // and every session's plans are made anew on them, before the switch. Runs in flight finish on
  // the old builds, and all state carries on. A change that is refused throws, and the old builds
  // stay. Either outcome is logged. See docs/hot-swap.md.

  // Loads the plugin anew from `library`, or by default from where it came.
  void Swap(const std::string& plugin, const std::filesystem::path& library = {},
            const SwapOptions& options = {}) const;
  // Goes back to the build before the last swap of this plugin, whatever became of its file.
  void RollBack(const std::string& plugin) const;
  // Keeps the plugins whose path and options are unchanged. `threads` and `cache` cannot change.
  void Apply(const Config& config) const;

  // Returns once this build serves new runs. Throws if it was refused, or at the timeout.
  void WaitForBuild(const std::string& plugin, const std::string& build_id,
                    std::chrono::milliseconds timeout) const;

  // What the config's shadow has found since it, or any plugin, last changed. Closing a session
  // waits for its sample in progress. Throws if there is no shadow.
  Comparison ShadowReport() const;

  // As JSON: the config in effect, plugin builds, fallbacks, swaps, the shadow's report and memory.
  std::string Status() const;

 private:
  friend class Graph;
  std::shared_ptr<internal::RuntimeState> state_;
};

}  // namespace opdock
