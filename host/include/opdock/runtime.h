// A set of loaded plugins and the threads that they share.
#pragma once

#include <opdock/config.h>
#include <opdock/signature.h>

#include <memory>

namespace opdock {

namespace internal {
class RuntimeState;
}

std::string_view Version();

struct DeviceInfo {
  std::string name;
  int ordinal = 0;
  std::string description;
};

struct PluginInfo {
  std::string name;
  std::string version;
  std::filesystem::path path;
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

// Thread-safe. Copies refer to the same runtime, which lives until they, and its graphs and
// sessions, are gone. A process may have several runtimes; they share nothing.
class Runtime {
 public:
  explicit Runtime(const Config& config = Config::FromEnvironment());

  int threads() const;
  std::vector<PluginInfo> Plugins() const;  // in order of preference
  std::vector<OpInfo> Ops() const;          // sorted by name

 private:
  friend class Graph;
  std::shared_ptr<internal::RuntimeState> state_;
};

}  // namespace opdock
