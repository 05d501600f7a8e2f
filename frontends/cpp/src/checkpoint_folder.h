// Which checkpoints a folder holds, and which of them stay.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace opdock::train {

inline constexpr std::string_view kCheckpointStem = "ckpt-";

// The prefixes to try, newest first. They come from the folder's `checkpoint` file or, if that
// names none that exists, from the names of the files. There are none without that file.
std::vector<std::filesystem::path> RestoreCandidates(const std::filesystem::path& folder);

// Lists `name` as the latest, and then deletes the oldest of those listed this way until `keep`
// remain. The next call finishes a deletion that was cut short.
void RecordCheckpoint(const std::filesystem::path& folder, const std::string& name, int keep);

}  // namespace opdock::train
