// What the method and the path of a REST request ask for.
#pragma once

#include "serve/core/catalog.h"
#include "serve/core/metrics.h"

namespace opdock::serve {

struct Endpoint {
  Api api = Api::kNone;
  ModelSpec model;
};

// Reads /v1/models/NAME[/versions/N|/labels/LABEL], and then :METHOD, /metadata or nothing.
Endpoint ParseEndpoint(std::string_view method, std::string_view path);

}  // namespace opdock::serve
