// The numbered folders under a model's base path.
#pragma once

#include <filesystem>

#include "serve/core/catalog.h"

namespace opdock::serve {

// Throws if the base path cannot be read, or has none.
ByVersion<std::filesystem::path> ListVersions(const std::filesystem::path& base_path);

// A folder as it was at one moment. Two differ if a file of the model has come, gone or been
// written.
struct Snapshot {
  static Snapshot Of(const std::filesystem::path& folder);
  bool operator==(const Snapshot& other) const = default;

  std::filesystem::path folder;
  size_t digest = 0;
};

}  // namespace opdock::serve
