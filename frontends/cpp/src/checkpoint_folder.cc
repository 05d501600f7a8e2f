#include "checkpoint_folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <opdock/log.h>
#include <opdock/train/saver.h>
#include <sys/file.h>
#include <unistd.h>

#include <charconv>
#include <ranges>
#include <set>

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

// Of a name such as "ckpt-100".
std::optional<int64_t> StepOf(std::string_view name) {
  if (!name.starts_with(kCheckpointStem)) return std::nullopt;
  int64_t step = 0;
  const auto [end, error] =
      std::from_chars(name.begin() + kCheckpointStem.size(), name.end(), step);
  if (error != std::errc() || end != name.end()) return std::nullopt;
  return step;
}

// The prefixes that the state lists, newest first.
std::vector<fs::path> Listed(const fs::path& folder, const CheckpointState& state) {
  std::vector<fs::path> prefixes;
  if (!state.latest.empty()) prefixes.push_back(folder / state.latest);
  for (const Entry& entry : std::views::reverse(state.all)) {
    if (entry.prefix != state.latest) prefixes.push_back(folder / entry.prefix);
  }
  return prefixes;
}

// The checkpoints among the files `names` that are named like a Saver's, but that the state does
// not know, by their steps.
std::multimap<int64_t, std::string> Unlisted(const fs::path& folder, const CheckpointState& state,
                                             const std::vector<std::string>& names) {
  std::set<std::string> known(state.dropped.begin(), state.dropped.end());
  for (const fs::path& prefix : Listed(folder, state)) {
    std::error_code ignored;
    if (fs::equivalent(prefix.parent_path(), folder, ignored)) known.insert(prefix.filename());
  }
  std::multimap<int64_t, std::string> unlisted;
  for (const fs::path file : names) {
    const std::string name = file.stem();
    const std::optional<int64_t> step = StepOf(name);
    if (step && file.extension() == ".index" && !known.contains(name))
      unlisted.emplace(*step, name);
  }
  return unlisted;
}

// Copying a folder changes its files' times, so those decide only where steps cannot.
bool IsNewer(const fs::path& unlisted, int64_t step, const fs::path& listed) {
  if (!Exists(listed)) return true;
  if (const std::optional<int64_t> other = StepOf(listed.filename().string())) return step > *other;
  std::error_code error;
  const fs::file_time_type listed_time = fs::last_write_time(listed.string() + ".index", error);
  return !error && fs::last_write_time(unlisted.string() + ".index", error) > listed_time;
}

// An unlisted checkpoint comes first only if it is newer than every listed one, since a run may
// have gone back to an earlier step on purpose.
std::vector<fs::path> NewestFirst(const fs::path& folder, const CheckpointState& state) {
  const std::vector<fs::path> listed = Listed(folder, state);
  const std::multimap<int64_t, std::string> unlisted = Unlisted(folder, state, NamesIn(folder));
  std::vector<fs::path> newer;
  std::vector<fs::path> older;
  for (const auto& entry : std::views::reverse(unlisted)) {
    const fs::path prefix = folder / entry.second;
    const auto is_behind = [&](const fs::path& other) {
      return IsNewer(prefix, entry.first, other);
    };
    (std::ranges::all_of(listed, is_behind) ? newer : older).push_back(prefix);
  }
  std::vector<fs::path> prefixes = std::move(newer);
  prefixes.insert(prefixes.end(), listed.begin(), listed.end());
  prefixes.insert(prefixes.end(), older.begin(), older.end());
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
  for (const fs::path& prefix : NewestFirst(folder, CheckpointState::Read(folder))) {
    if (Exists(prefix)) return prefix;
  }
  return std::nullopt;
}

std::vector<fs::path> RestoreCandidates(const fs::path& folder) {
  const CheckpointState state = CheckpointState::Read(folder);
  if (!state.all.empty() && state.all.back().prefix != state.latest) {
    Log(LogLevel::kWarning,
        fmt::format("'{}' calls '{}' the latest, although it lists '{}' last",
                    (folder / "checkpoint").string(), state.latest, state.all.back().prefix));
  }
  const std::string list = folder / "checkpoint";
  std::vector<fs::path> prefixes = NewestFirst(folder, state);
  if (std::ranges::none_of(prefixes, Exists)) {
    if (!state.exists) return {};
    // A saver that is at work beside this one may just have replaced them all.
    const CheckpointState again = CheckpointState::Read(folder);
    if (again.latest != state.latest) return RestoreCandidates(folder);
    Log(LogLevel::kWarning, fmt::format("'{}' names no checkpoint that exists", list));
    return {};
  }
  if (std::ranges::count(Listed(folder, state), prefixes[0]) == 0) {
    Log(LogLevel::kWarning, fmt::format("'{}' is missing or out of date; the newest is '{}'", list,
                                        prefixes[0].string()));
  }
  return prefixes;
}

bool IsUnmarked(const fs::path& folder, const std::string& name) {
  if (!Exists(folder / name)) return false;
  const CheckpointState state = CheckpointState::Read(folder);
  const auto is_marked = [&](const Entry& entry) { return entry.prefix == name && entry.is_ours; };
  return std::ranges::none_of(state.all, is_marked) && std::ranges::count(state.dropped, name) == 0;
}

void RecordCheckpoint(const fs::path& folder, const std::string& name, int keep) {
  const FolderLock lock(folder);
  const std::vector<std::string> names = NamesIn(folder);
  CheckpointState state = CheckpointState::Read(folder);
  const bool lists_latest = std::ranges::count(state.all, state.latest, &Entry::prefix) > 0;
  if (!state.latest.empty() && !lists_latest) state.all.push_back({state.latest});
  for (const auto& [step, found] : Unlisted(folder, state, names)) state.all.push_back({found});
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
