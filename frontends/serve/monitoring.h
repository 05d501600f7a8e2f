// The page that Prometheus reads.
#pragma once

#include <opdock/runtime.h>

#include "serve/core/call.h"
#include "serve/core/catalog.h"

namespace opdock::serve {

// What the server has counted, and then the present state of it and its runtime.
std::string MetricsPage(const Traffic& traffic, const Catalog& catalog, const Runtime& runtime,
                        size_t waiting_requests);

}  // namespace opdock::serve
