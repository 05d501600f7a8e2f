#include "passes/place/left_out.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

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

}  // namespace

std::string ExplainUnknownOp(std::string_view op) {
  constexpr std::string_view kUnknown = "no loaded plugin defines this op";
  const auto is_in_name = [&](std::string_view mark) {
    return !mark.empty() && op.find(mark) != std::string_view::npos;
  };
  for (const auto& [marks, name, way_past] : kFamilies) {
    if (std::ranges::any_of(marks, is_in_name))
      return fmt::format("{}, since opdock leaves out {}. {}", kUnknown, name, way_past);
  }
  return std::string(kUnknown);
}

}  // namespace opdock::internal
