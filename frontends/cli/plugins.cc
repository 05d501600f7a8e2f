// `opdock plugins`, as text and as JSON.

#include <fmt/format.h>

#include "commands.h"
#include "json.h"

namespace opdock::cli {
namespace {

void PrintWrapped(std::string_view title, const std::vector<std::string>& words) {
  constexpr size_t kWidth = 100;
  if (words.empty()) return;
  std::string line = fmt::format("  {} ({}):", title, words.size());
  for (const std::string& word : words) {
    if (line.size() + word.size() >= kWidth) fmt::print("{}\n", std::exchange(line, "   "));
    line += " " + word;
  }
  fmt::print("{}\n", line);
}

Json ToJson(const PluginInfo& plugin) {
  Json devices = Json::array();
  for (const DeviceInfo& device : plugin.devices) {
    devices.push_back(
        {{"name", device.name}, {"ordinal", device.ordinal}, {"description", device.description}});
  }
  return {{"name", plugin.name},
          {"version", plugin.version},
          {"path", plugin.path.string()},
          {"build_id", plugin.build_id},
          {"abi_needed", plugin.abi_needed},
          {"abi_built", plugin.abi_built},
          {"ops", plugin.defined_ops},
          {"kernels", plugin.kernel_ops},
          {"devices", devices}};
}

}  // namespace

int ListPlugins(const Runtime& runtime, bool as_json) {
  if (as_json) {
    Json plugins = Json::array();
    for (const PluginInfo& plugin : runtime.Plugins()) plugins.push_back(ToJson(plugin));
    Print({{"version", Version()}, {"threads", runtime.threads()}, {"plugins", plugins}});
    return 0;
  }
  fmt::print("opdock {}, {} threads. Plugins in order of preference:\n", Version(),
             runtime.threads());
  for (const PluginInfo& plugin : runtime.Plugins()) {
    fmt::print("\n{} {}\n  from {}\n  build {}\n  built for ABI {}, needs {}\n", plugin.name,
               plugin.version, plugin.path.string(), plugin.build_id, plugin.abi_built,
               plugin.abi_needed);
    for (const DeviceInfo& device : plugin.devices) {
      fmt::print("  device {}:{}  {}\n", device.name, device.ordinal, device.description);
    }
    if (plugin.devices.empty()) fmt::print("  no device of its own\n");
    PrintWrapped("defines ops", plugin.defined_ops);
    PrintWrapped("has kernels for", plugin.kernel_ops);
  }
  return 0;
}

}  // namespace opdock::cli
