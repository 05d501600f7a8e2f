// The status and the metadata of a model, as protobuf's JSON gives TensorFlow Serving's messages.
#pragma once

#include "serve/core/catalog.h"

namespace opdock::serve {

std::string StatusJson(const ByVersion<VersionStatus>& statuses);
std::string MetadataJson(const Servable& servable);

}  // namespace opdock::serve
