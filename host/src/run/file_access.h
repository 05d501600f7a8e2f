// Confining the files that a graph can name.
#pragma once

#include <opdock/config.h>

namespace opdock::internal {

// Throws PERMISSION_DENIED unless `path`, with links and ".." resolved, is in an allowed folder.
void RequireFileAccess(const FileAccess& access, const std::filesystem::path& path, bool writes);

}  // namespace opdock::internal
