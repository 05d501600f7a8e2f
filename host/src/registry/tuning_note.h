// What a plugin's library declares with OD_TUNING.
#pragma once

#include <filesystem>
#include <string>

namespace opdock::internal {

// The declaration's text, or an empty one. It does not load the library.
std::string ReadTuningNote(const std::filesystem::path& path);

}  // namespace opdock::internal
