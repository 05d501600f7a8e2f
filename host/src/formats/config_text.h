// Parts of a config as TOML, for messages that tell the user what to write.
#pragma once

#include <opdock/config.h>

namespace opdock::internal {

std::string ConfigText(const FileAccess& files);

}  // namespace opdock::internal
