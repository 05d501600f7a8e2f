// TensorBoard's events, each serialized with the time of the call.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace opdock::internal {

// The first of each file.
std::string VersionEvent();
// Says that a run starts again at this step.
std::string RestartEvent(int64_t step);
std::string GraphEvent(std::string graph_def);
std::string ScalarEvent(std::string_view tag, double value, int64_t step);
// The values must be finite. They are counted in buckets of equal width.
std::string HistogramEvent(std::string_view tag, std::span<const double> values, int64_t step);

}  // namespace opdock::internal
