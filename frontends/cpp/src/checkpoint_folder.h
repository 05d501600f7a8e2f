// Which checkpoints a folder holds, and which of them stay.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace opdock::train {

inline constexpr std::string_view kCheckpointStem = "ckpt-";

// The prefixes to try, newest first: those that the folder's `checkpoint` file lists, and those
// named like a Saver's that it lacks. Warns if the file is out of date.
std::vector<std::filesystem::path> RestoreCandidates(const std::filesystem::path& folder);

// Whether a checkpoint of this name exists that the list does not mark as a Saver's.
bool IsUnmarked(const std::filesystem::path& folder, const std::string& name);

// Lists `name` as the latest, and then deletes the oldest of those listed this way until `keep`
// remain. The next call finishes a deletion that was cut short. Checkpoints that the list lacked
// join it without the mark, and so are never deleted.
void RecordCheckpoint(const std::filesystem::path& folder, const std::string& name, int keep);

}  // namespace opdock::train
