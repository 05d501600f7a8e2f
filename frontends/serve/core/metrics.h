// What the server counts, for Prometheus. Everything here is thread-safe.
#pragma once

#include <opdock/error.h>

#include <chrono>
#include <memory>

namespace opdock::serve {

enum class Api : uint8_t {
  kNone,  // of a request that was refused before it was understood
  kPredict,
  kClassify,
  kRegress,
  kMultiInference,
  kMetadata,
  kStatus,
  kReloadConfig,
};

enum class Protocol : uint8_t { kRest, kGrpc };

// The series of one model. They live as long as the Metrics.
class ModelMetrics {
 public:
  virtual ~ModelMetrics() = default;
  virtual void CountRequest(Api api, Protocol protocol, Code code,
                            std::chrono::nanoseconds latency) = 0;
  virtual void CountRun(Api api, std::chrono::nanoseconds duration) = 0;
  virtual void CountBatch(int64_t rows, std::chrono::nanoseconds longest_wait) = 0;
  virtual void CountLoad(Code code) = 0;
};

class Metrics {
 public:
  Metrics();
  ~Metrics();

  // Only for the names of the server's own config, or clients could make series without end.
  ModelMetrics& AddModel(const std::string& name);
  // Any name that was never added counts as the empty one.
  ModelMetrics& Find(std::string_view name);
  ModelMetrics& unnamed() { return *unnamed_; }

  // In Prometheus's text format.
  std::string Serialize() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
  ModelMetrics* unnamed_;
};

}  // namespace opdock::serve
