// What the two protocols answer their requests with.
#pragma once

#include "serve/core/catalog.h"

namespace opdock::serve {

class Scheduler;

// All of it is thread-safe.
struct Services {
  const Settings& settings;
  const Catalog& catalog;
  Scheduler& scheduler;
  std::string metrics_path;  // empty if there is no such page
  std::function<std::string()> make_metrics_page;
  // Returns once the new config is in effect. Throws if a part of it is not.
  std::function<void(const std::vector<ModelConfig>& models)> reload;
};

}  // namespace opdock::serve
