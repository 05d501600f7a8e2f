// Which version answers a request, and what has become of the others.
#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "serve/core/settings.h"
#include "serve/core/status.h"

namespace opdock::serve {

class Servable;

// With neither a version nor a label, it means the latest version.
struct ModelSpec {
  std::string name;
  std::optional<int64_t> version;
  std::optional<std::string> label;
};

// Throws if there is none.
using ServableFinder = std::function<std::shared_ptr<Servable>(const ModelSpec& spec)>;

// The numbers are TensorFlow Serving's.
enum class VersionState : uint8_t { kLoading = 20, kAvailable = 30, kUnloading = 40, kEnd = 50 };

struct VersionStatus {
  VersionState state = VersionState::kLoading;
  Status health;
};

// By version, the latest first.
template <class Value>
using ByVersion = std::map<int64_t, Value, std::greater<>>;

// What one model serves.
struct Route {
  ByVersion<std::shared_ptr<Servable>> versions;
  std::map<std::string, int64_t> labels;
  int64_t latest = 0;  // a label may keep a later version loaded
};

// Thread-safe. The errors are worded as TensorFlow Serving's, since clients match them.
class Catalog {
 public:
  std::shared_ptr<Servable> Find(const ModelSpec& spec) const;
  // Of all versions, unless `spec` picks one.
  ByVersion<VersionStatus> StatusOf(const ModelSpec& spec) const;
  std::map<std::string, ByVersion<VersionStatus>> AllStatuses() const;

  // Replaces a model's route in one step. Its versions become available, and those that it no
  // longer has start to unload.
  void Publish(const std::string& name, Route route);
  // Does nothing to a version that is being served.
  void SetStatus(const std::string& name, int64_t version, VersionStatus status);

 private:
  // Needs `mutex_`.
  std::optional<int64_t> VersionOf(const ModelSpec& spec) const;

  mutable std::mutex mutex_;
  std::map<std::string, Route> routes_;                       // guarded by `mutex_`
  std::map<std::string, ByVersion<VersionStatus>> statuses_;  // likewise
};

}  // namespace opdock::serve
