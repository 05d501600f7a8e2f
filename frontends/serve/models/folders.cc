#include "serve/models/folders.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace opdock::serve {

namespace {

namespace fs = std::filesystem;

// A README or an editor's swap file is no reason to load a version again, and so reset its state.
bool IsPartOfModel(const fs::path& file, const fs::path& folder) {
  if (file.filename().native().starts_with('.')) return false;
  const std::string name = file.lexically_relative(folder);
  return std::ranges::any_of(
      std::array{"saved_model.pb", "variables/", "assets/", "assets.extra/", "batching_params."},
      [&](const char* start) { return name.starts_with(start); });
}

}  // namespace

ByVersion<fs::path> ListVersions(const fs::path& base_path) {
  ByVersion<fs::path> versions;
  std::error_code error;
  for (fs::directory_iterator entry(base_path, error), end; entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    int64_t version = 0;
    const auto parsed = std::from_chars(name.data(), name.data() + name.size(), version);
    std::error_code ignored;
    if (parsed.ec != std::errc() || *parsed.ptr != '\0' || version < 0) continue;
    if (!entry->is_directory(ignored)) continue;
    fs::path& folder = versions[version];
    folder = std::max(folder, entry->path());  // of "1" and "01", always the same
  }
  if (error) {
    Fail(Code::kNotFound, "cannot read its base path {}: {}", base_path.string(), error.message());
  }
  if (!versions.empty()) return versions;
  if (fs::exists(base_path / "saved_model.pb", error) ||
      fs::exists(base_path / "saved_model.pbtxt", error)) {
    Fail(Code::kNotFound,
         "its base path {} is a SavedModel itself. Put that into a numbered folder, such as {}",
         base_path.string(), (base_path / "1").string());
  }
  Fail(Code::kNotFound, "its base path {} has no numbered folder, such as {}", base_path.string(),
       (base_path / "1").string());
}

// What cannot be read counts as it is. Loading gives the better error.
Snapshot Snapshot::Of(const fs::path& folder) {
  Snapshot snapshot{folder};
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    if (!entry->is_regular_file(ignored) || !IsPartOfModel(entry->path(), folder)) continue;
    snapshot.digest += std::hash<std::string>()(
        fmt::format("{} {} {}", entry->path().string(), entry->file_size(ignored),
                    entry->last_write_time(ignored).time_since_epoch().count()));
  }
  return snapshot;
}

}  // namespace opdock::serve
