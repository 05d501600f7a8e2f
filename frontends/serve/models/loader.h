// From a version's folder to a servable that is warm.
#pragma once

#include "serve/core/servable.h"

namespace opdock::serve {

struct Loader {
  // Throws if the version does not load, or one of its warm-up requests fails.
  std::shared_ptr<Servable> Load(const Servable::Identity& identity) const;

  const Runtime& runtime;
  const Settings& settings;
  std::optional<BatchingSettings> batching;
  Metrics& metrics;
};

}  // namespace opdock::serve
