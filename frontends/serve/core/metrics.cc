#include "serve/core/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <array>
#include <atomic>
#include <map>
#include <mutex>

namespace opdock::serve {
namespace {

using prometheus::Counter;
using prometheus::Family;
using prometheus::Histogram;

// By Protocol and Api. TensorFlow Serving spells them so.
constexpr size_t kApis = 8;
constexpr std::array<std::array<const char*, kApis>, 2> kApiNames = {{
    {"", "predict", "classify", "regress", "", "metadata", "status", ""},
    {"", "Predict", "Classify", "Regress", "MultiInference", "GetModelMetadata", "GetModelStatus",
     "HandleReloadConfigRequest"},
}};
constexpr std::array kProtocolNames = {"REST", "GRPC"};
constexpr size_t kCodes = static_cast<size_t>(Code::kUnauthenticated) + 1;

Histogram::BucketBoundaries Exponential(double first, double factor, size_t count) {
  Histogram::BucketBoundaries bounds = {first};
  while (bounds.size() < count) bounds.push_back(bounds.back() * factor);
  return bounds;
}

Histogram::BucketBoundaries LatencyBuckets() { return Exponential(10, 1.8, 33); }

double Microseconds(std::chrono::nanoseconds duration) {
  return std::chrono::duration<double, std::micro>(duration).count();
}

// Those whose names start with a colon are TensorFlow Serving's, so that dashboards keep working.
struct Families {
  Family<Counter>& AddCounter(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }
  Family<Histogram>& AddHistogram(const char* name, const char* help) {
    return prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
  }

  prometheus::Registry registry;
  Family<Counter>& requests =
      AddCounter(":tensorflow:serving:request_count", "Requests, by their status.");
  Family<Histogram>& latency = AddHistogram(":tensorflow:serving:request_latency",
                                            "Microseconds from a whole request to its good reply.");
  Family<Histogram>& runs =
      AddHistogram(":tensorflow:serving:runtime_latency", "Microseconds of each run of a model.");
  Family<Histogram>& batch_rows = AddHistogram("opdock_batch_size", "Rows in each batch.");
  Family<Histogram>& batch_waits = AddHistogram(
      "opdock_batch_wait_microseconds", "How long the first request of each batch has waited.");
  Family<Counter>& loads =
      AddCounter("opdock_model_loads_total", "Attempts to load a version, by their status.");
};

// A series appears with its first value. Finding it by its labels is slow, so that is done once.
template <class Series>
class Lazy {
 public:
  // Two threads may both call `add`, and get the same series.
  template <class Add>
  Series& Get(const Add& add) {
    if (series_ == nullptr) series_ = &add();
    return *series_;
  }

 private:
  std::atomic<Series*> series_ = nullptr;
};

class ModelSeries final : public ModelMetrics {
 public:
  ModelSeries(Families& families, std::string name) : families_(families), name_(std::move(name)) {}

  void CountRequest(Api api, Protocol protocol, Code code,
                    std::chrono::nanoseconds latency) override {
    const auto add_counter = [&]() -> Counter& { return families_.requests.Add(WithStatus(code)); };
    requests_.at(static_cast<size_t>(code)).Get(add_counter).Increment();
    if (code != Code::kOk) return;

    const auto row = static_cast<size_t>(protocol);
    const auto column = static_cast<size_t>(api);
    const auto add_histogram = [&]() -> Histogram& {
      return families_.latency.Add({{"model_name", name_},
                                    {"API", kApiNames[row][column]},
                                    {"entrypoint", kProtocolNames[row]}},
                                   LatencyBuckets());
    };
    latencies_[row][column].Get(add_histogram).Observe(Microseconds(latency));
  }

  void CountRun(Api api, std::chrono::nanoseconds duration) override {
    const auto index = static_cast<size_t>(api);
    const auto add = [&]() -> Histogram& {
      const char* api_name = kApiNames[static_cast<size_t>(Protocol::kGrpc)][index];
      return families_.runs.Add({{"model_name", name_}, {"API", api_name}, {"runtime", "opdock"}},
                                LatencyBuckets());
    };
    runs_[index].Get(add).Observe(Microseconds(duration));
  }

  void CountBatch(int64_t rows, std::chrono::nanoseconds longest_wait) override {
    const auto add_rows = [&]() -> Histogram& {
      return families_.batch_rows.Add({{"model_name", name_}}, Exponential(1, 2, 14));
    };
    const auto add_waits = [&]() -> Histogram& {
      return families_.batch_waits.Add({{"model_name", name_}}, LatencyBuckets());
    };
    batch_rows_.Get(add_rows).Observe(static_cast<double>(rows));
    batch_waits_.Get(add_waits).Observe(Microseconds(longest_wait));
  }

  void CountLoad(Code code) override { families_.loads.Add(WithStatus(code)).Increment(); }

 private:
  prometheus::Labels WithStatus(Code code) const {
    return {{"model_name", name_}, {"status", std::string(NameOf(code))}};
  }

  Families& families_;
  const std::string name_;
  std::array<Lazy<Counter>, kCodes> requests_;
  std::array<std::array<Lazy<Histogram>, kApis>, kProtocolNames.size()> latencies_;
  std::array<Lazy<Histogram>, kApis> runs_;
  Lazy<Histogram> batch_rows_;
  Lazy<Histogram> batch_waits_;
};

}  // namespace

struct Metrics::State {
  Families families;
  std::mutex mutex;
  std::map<std::string, ModelSeries, std::less<>> models;  // guarded by `mutex`
};

Metrics::Metrics() : state_(std::make_unique<State>()), unnamed_(&AddModel("")) {}
Metrics::~Metrics() = default;

ModelMetrics& Metrics::AddModel(const std::string& name) {
  const std::lock_guard lock(state_->mutex);
  return state_->models.try_emplace(name, state_->families, name).first->second;
}

ModelMetrics& Metrics::Find(std::string_view name) {
  const std::lock_guard lock(state_->mutex);
  const auto found = state_->models.find(name);
  if (found == state_->models.end()) return *unnamed_;
  return found->second;
}

std::string Metrics::Serialize() const {
  return prometheus::TextSerializer().Serialize(state_->families.registry.Collect());
}

}  // namespace opdock::serve
