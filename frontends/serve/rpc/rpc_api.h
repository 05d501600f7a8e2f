// TensorFlow Serving's PredictionService and ModelService.
#pragma once

#include "serve/core/call.h"
#include "serve/core/services.h"

namespace opdock::serve {

// Sees to it that the call gets an answer. `method` is gRPC's full name for it.
void HandleRpc(const Services& services, std::string_view method,
               const std::shared_ptr<Call>& call);

}  // namespace opdock::serve
