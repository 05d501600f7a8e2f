#include "passes/place/left_out.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "registry/complete_config.h"
#include "registry/plugin.h"

namespace opdock::internal {
namespace {

struct Family {
  std::array<std::string_view, 4> marks;  // each op has one of these in its name
  std::string_view name;
  std::string_view way_past;
};

constexpr std::string_view kFeedBatches =
    "Read the data yourself, and feed the outputs of the node that gives each batch";

constexpr auto kFamilies = std::to_array<Family>({
    {{"Queue", "Reader", "RecordInput"}, "TensorFlow 1's queues and readers", kFeedBatches},
    {{"Dataset", "Iterator"}, "datasets", kFeedBatches},
    {{"Summary"}, "summary ops", "Fetch the values themselves, and not their summaries"},
    {{"SessionHandle", "SessionTensor"},
     "session handles",
     "Fetch the tensor, and feed it to the next run"},
    {{"RemoteCall"},
     "remote calls",
     "Call the function in this process, or feed this node's outputs"},
    {{"Quantized", "Requantiz", "QuantizeDown"},
     "the old quantized kernels",
     "Use the model's float export, or feed this node's outputs"},
});

bool HasMark(std::string_view op, std::span<const std::string_view> marks) {
  return std::ranges::any_of(marks, [&](std::string_view mark) {
    return !mark.empty() && op.find(mark) != std::string_view::npos;
  });
}

}  // namespace

std::string ExplainUnknownOp(std::string_view op) {
  constexpr std::string_view kUnknown = "no loaded plugin defines this op";
  for (const auto& [marks, name, way_past] : kFamilies) {
    if (HasMark(op, marks))
      return fmt::format("{}, since opdock leaves out {}. {}", kUnknown, name, way_past);
  }
  return std::string(kUnknown);
}

std::string SuggestAddOn(std::string_view op, std::span<const std::string> loaded) {
  for (const auto& [name, package, marks] : kAddOns) {
    if (!HasMark(op, marks) || std::ranges::count(loaded, name) > 0) continue;
    std::error_code ignored;
    if (std::filesystem::exists(InstalledPluginPath(name), ignored))
      return fmt::format(". It needs the plugin {}: list it as a [[plugin]] in the config", name);
    return fmt::format(". It needs the plugin {0}: install {1}, or build the target {0}", name,
                       package);
  }
  return "";
}

}  // namespace opdock::internal
