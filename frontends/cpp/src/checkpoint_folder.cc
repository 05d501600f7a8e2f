#include "checkpoint_folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <opdock/log.h>
#include <opdock/train/saver.h>
#include <sys/file.h>
#include <unistd.h>

#include <charconv>

#include "checkpoint_state.h"

namespace opdock::train {
namespace {

namespace fs = std::filesystem;
using Entry = CheckpointState::Entry;

// The lock that the checkpoint plugin takes too. It does nothing where folders cannot be locked.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder)
      : descriptor_(TEMP_FAILURE_RETRY(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC))) {
    if (descriptor_ >= 0) TEMP_FAILURE_RETRY(flock(descriptor_, LOCK_EX));
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() {
    if (descriptor_ < 0) return;
    flock(descriptor_, LOCK_UN);  // a forked child may have the descriptor too
    close(descriptor_);
  }

 private:
  int descriptor_;
};

bool Exists(const fs::path& prefix) {
  std::error_code ignored;
  return fs::is_regular_file(prefix.string() + ".index", ignored) ||
         fs::is_regular_file(prefix, ignored);
}

std::vector<std::string> NamesIn(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  return names;
}

std::vector<fs::path> FindByName(const fs::path& folder) {
  std::map<int64_t, fs::path, std::greater<>> by_step;
  for (const std::string_view name : NamesIn(folder)) {
    if (!name.starts_with(kCheckpointStem)) continue;
    int64_t step = 0;
    const auto [end, error] =
        std::from_chars(name.begin() + kCheckpointStem.size(), name.end(), step);
    if (error == std::errc() && std::string_view(end, name.end()) == ".index") {
      by_step[step] = folder / std::string_view(name.begin(), end);
    }
  }
  std::vector<fs::path> prefixes;
  prefixes.reserve(by_step.size());
  for (const auto& [step, prefix] : by_step) prefixes.push_back(prefix);
  return prefixes;
}

bool HasFiles(const std::vector<std::string>& names, const std::string& prefix) {
  return std::ranges::any_of(names, [&](const std::string& name) {
    return name == prefix + ".index" || name.starts_with(prefix + ".data-");
  });
}

// The index goes first, so that what remains is no checkpoint. The new checkpoint is safe by now,
// so an old one that will not go is no reason to fail.
void Delete(const fs::path& folder, const std::vector<std::string>& names,
            const std::string& prefix) {
  if (unlink((folder / (prefix + ".index")).c_str()) != 0 && errno != ENOENT) return;
  for (const std::string& name : names) {
    if (name.starts_with(prefix + ".data-")) unlink((folder / name).c_str());
  }
}

}  // namespace

std::optional<fs::path> LatestCheckpoint(const fs::path& folder) {
  const fs::path latest = folder / CheckpointState::Read(folder).latest;
  return Exists(latest) ? std::optional(latest) : std::nullopt;
}

std::vector<fs::path> RestoreCandidates(const fs::path& folder) {
  const CheckpointState state = CheckpointState::Read(folder);
  if (!state.exists) return {};
  if (!state.all.empty() && state.all.back().prefix != state.latest) {
    Log(LogLevel::kWarning,
        fmt::format("'{}' calls '{}' the latest, although it lists '{}' last",
                    (folder / "checkpoint").string(), state.latest, state.all.back().prefix));
  }
  std::vector<fs::path> prefixes;
  if (!state.latest.empty()) prefixes.push_back(folder / state.latest);
  for (auto entry = state.all.rbegin(); entry != state.all.rend(); ++entry) {
    if (entry->prefix != state.latest) prefixes.push_back(folder / entry->prefix);
  }
  if (std::ranges::any_of(prefixes, Exists)) return prefixes;
  Log(LogLevel::kWarning,
      fmt::format("'{}' names no checkpoint that exists; going by the names of the files",
                  (folder / "checkpoint").string()));
  return FindByName(folder);
}

void RecordCheckpoint(const fs::path& folder, const std::string& name, int keep) {
  const FolderLock lock(folder);
  const std::vector<std::string> names = NamesIn(folder);
  CheckpointState state = CheckpointState::Read(folder);
  state.latest = name;
  std::erase_if(state.all, [&](const Entry& entry) { return entry.prefix == name; });
  state.all.push_back({name, true});
  std::erase_if(state.dropped,
                [&](const std::string& old) { return old == name || !HasFiles(names, old); });
  while (keep > 0 && std::ranges::count_if(state.all, &Entry::is_ours) > keep) {
    const auto oldest = std::ranges::find_if(state.all, &Entry::is_ours);
    state.dropped.push_back(oldest->prefix);
    state.all.erase(oldest);
  }
  state.Write(folder);
  for (const std::string& old : state.dropped) Delete(folder, names, old);
}

}  // namespace opdock::train
