#include "base/path_walk.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>

namespace opdock::internal {
namespace {

constexpr size_t kMostLinks = 40;  // Linux's own limit

// O_DIRECTORY also makes the system mount a folder that is mounted on demand.
int OpenFolder(int parent, const char* name) {
  return DescriptorOrError(
      TEMP_FAILURE_RETRY(openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)));
}

}  // namespace

int DescriptorOrError(int result) { return result >= 0 ? result : -errno; }

PathWalk::PathWalk(const std::filesystem::path& path) {
  if (path.is_relative()) Restart(OpenFolder(AT_FDCWD, "."), std::filesystem::current_path());
  Follow(path.parent_path());
  const int folder = error_ != 0 ? -error_ : levels_.back().folder;
  folder_of_entry_ = folder < 0 ? folder : OpenFolder(folder, ".");
  const std::string name = path.filename();
  const std::filesystem::path folder_path = target_;
  Enter(name);
  const bool names_an_entry = !name.empty() && name != "." && name != "..";
  entry_ = names_an_entry ? folder_path / name : target_;
}

PathWalk::~PathWalk() {
  while (!levels_.empty()) Pop();
  if (folder_of_entry_ >= 0) close(folder_of_entry_);
}

int PathWalk::OpenTarget(int flags) const {
  if (error_ != 0) return -error_;
  const bool is_start = levels_.size() == 1;
  const int folder = is_start ? levels_[0].folder : levels_[levels_.size() - 2].folder;
  const char* name = is_start ? "." : levels_.back().name.c_str();
  return DescriptorOrError(
      TEMP_FAILURE_RETRY(openat(folder, name, flags | O_NOFOLLOW | O_CLOEXEC, DEFFILEMODE)));
}

int PathWalk::OpenFolderOfEntry() const {
  return folder_of_entry_ < 0 ? folder_of_entry_ : OpenFolder(folder_of_entry_, ".");
}

void PathWalk::Follow(const std::filesystem::path& path) {
  if (path.is_absolute()) Restart(OpenFolder(AT_FDCWD, "/"), "/");
  for (const std::filesystem::path& name : path.relative_path()) Enter(name);
}

void PathWalk::Enter(const std::string& name) {
  const int parent = levels_.back().folder;
  if (parent < 0 && error_ == 0) error_ = -parent;
  if (name.empty() || name == ".") return;
  if (name == "..") {
    if (levels_.size() == 1) return Restart(OpenFolder(parent, ".."), target_.parent_path());
    Pop();
    target_ = target_.parent_path();
    return;
  }

  const int folder = parent < 0 ? parent : OpenFolder(parent, name.c_str());
  if (parent >= 0 && folder == -ENOTDIR) {
    std::string link(PATH_MAX, '\0');
    const ssize_t size = readlinkat(parent, name.c_str(), link.data(), link.size());
    if (size > 0 && links_.size() < kMostLinks) {
      link.resize(size);
      links_.push_back(target_ / name);
      return Follow(link);
    }
    if (size > 0) error_ = ELOOP;
  }
  levels_.push_back({name, folder});
  target_ /= name;
}

void PathWalk::Restart(int folder, std::filesystem::path path) {
  while (!levels_.empty()) Pop();
  levels_.push_back({"", folder});
  target_ = std::move(path);
}

void PathWalk::Pop() {
  if (levels_.back().folder >= 0) close(levels_.back().folder);
  levels_.pop_back();
}

}  // namespace opdock::internal
