// TensorFlow Serving's REST API, and the page of metrics.
#pragma once

#include "serve/core/services.h"
#include "serve/net/http_server.h"

namespace opdock::serve {

// Sees to it that the call gets an answer.
void HandleRest(const Services& services, const std::shared_ptr<HttpCall>& call);

}  // namespace opdock::serve
