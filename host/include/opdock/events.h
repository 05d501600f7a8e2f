// Writing the event files that TensorBoard shows.
#pragma once

#include <opdock/graph.h>

#include <filesystem>

namespace opdock {

// Each call appends to the file at once, so TensorBoard can follow a run. Thread-safe.
class EventWriter {
 public:
  // Starts a new file in `folder`, which is made if it is missing. A run that resumes passes its
  // first step, and TensorBoard then hides what the stopped run logged from that step on.
  explicit EventWriter(const std::filesystem::path& folder,
                       std::optional<int64_t> resumes_at = std::nullopt);

  const std::filesystem::path& path() const;

  void AddScalar(std::string_view tag, double value, int64_t step);
  // `values` are float32 or float64, of any shape. Throws INVALID_ARGUMENT if one is not finite.
  void AddHistogram(std::string_view tag, const Tensor& values, int64_t step);
  void AddGraph(const Graph& graph);

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace opdock
