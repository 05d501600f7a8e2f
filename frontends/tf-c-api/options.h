// ConfigProto and RunOptions. A field without effect is logged once.
#pragma once

#include <opdock/session.h>

namespace opdock::tf {

// Gives these bytes back. Throws unless they are a ConfigProto.
std::string_view CheckedConfig(std::string_view config);
// `soft_placement` is the default.
SessionOptions ReadConfig(std::string_view config, bool soft_placement);
RunOptions ReadRunOptions(std::string_view bytes);

}  // namespace opdock::tf
