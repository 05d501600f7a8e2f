// `opdock plugins` and `opdock explain`, as text and as JSON.

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "commands.h"
#include "files.h"

namespace opdock::cli {
namespace {

using Json = nlohmann::ordered_json;

void Print(const Json& json) {
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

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

// Without fetches or targets: every node, with every placeholder fed.
std::vector<Placement> PlacementsOf(const Graph& graph, const ModelOptions& options) {
  std::vector<Output> feeds = FindOutputs(graph, options.feeds);
  std::vector<Operation> targets = FindOperations(graph, options.targets);
  if (options.fetches.empty() && targets.empty()) targets = graph.Operations();
  for (const Operation& node : graph.Operations()) {
    if (node.op() == "Placeholder" && std::ranges::count(feeds, Output(node)) == 0) {
      feeds.emplace_back(node);
    }
  }
  return Session(graph).Explain(feeds, FindOutputs(graph, options.fetches), targets);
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

int Explain(const Runtime& runtime, const ModelOptions& options, bool as_json) {
  const std::vector<Placement> placements =
      PlacementsOf(LoadModel(runtime, options.model), options);
  const auto stranded = std::ranges::count(placements, "", &Placement::plugin);
  if (as_json) {
    Json nodes = Json::array();
    for (const Placement& placement : placements) {
      nodes.push_back({{"node", placement.node},
                       {"op", placement.op},
                       {"plugin", placement.plugin.empty() ? Json() : Json(placement.plugin)},
                       {"reason", placement.reason}});
    }
    Print({{"nodes", nodes}});
    return stranded == 0 ? 0 : 1;
  }
  std::vector<Placement> rows = {{"NODE", "OP", "PLUGIN", "WHY"}};
  rows.insert(rows.end(), placements.begin(), placements.end());
  const auto width = [&](std::string Placement::* column) {
    constexpr size_t kWidest = 60;
    size_t widest = 0;
    for (const Placement& row : rows) widest = std::max(widest, (row.*column).size());
    return std::min(widest, kWidest);
  };
  const std::array widths = {width(&Placement::node), width(&Placement::op),
                             width(&Placement::plugin)};
  for (const Placement& row : rows) {
    fmt::print("{:{}}  {:{}}  {:{}}  {}\n", row.node, widths[0], row.op, widths[1],
               row.plugin.empty() ? "NONE" : row.plugin, widths[2], row.reason);
  }
  if (stranded > 0) fmt::print("\n{} of {} nodes cannot run\n", stranded, placements.size());
  return stranded == 0 ? 0 : 1;
}

}  // namespace opdock::cli
