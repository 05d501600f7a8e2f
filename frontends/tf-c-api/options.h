// ConfigProto and RunOptions. A field without effect is logged once.
#pragma once

#include <opdock/session.h>

namespace opdock::tf {

// Throws unless these bytes are a ConfigProto.
void CheckConfig(std::string_view config);
// `soft_placement` is the default.
SessionOptions ReadConfig(std::string_view config, bool soft_placement);
RunOptions ReadRunOptions(std::string_view bytes);

}  // namespace opdock::tf
