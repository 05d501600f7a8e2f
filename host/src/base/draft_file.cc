#include <fcntl.h>
#include <opdock/draft_file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <optional>
#include <random>

#include "base/errors.h"

namespace opdock {
namespace {

namespace fs = std::filesystem;

// The name that the links lead to, which need not exist. Nothing for one that stands for an open
// descriptor, as /dev/stdout does.
std::optional<fs::path> FollowLinks(fs::path path) {
  constexpr int kMostLinks = 40;  // the kernel's own limit
  std::error_code error;
  for (int links = 0; links < kMostLinks; ++links) {
    if (!fs::is_symlink(path, error)) return path;
    const fs::path folder = fs::canonical(fs::absolute(path).parent_path(), error);
    if (folder.string().starts_with("/proc/")) break;
    path = folder / fs::read_symlink(path, error);
  }
  return std::nullopt;
}

}  // namespace

DraftFile::DraftFile(fs::path target) : target_(std::move(target)), path_(target_) {
  struct stat old{};
  const bool exists = stat(target_.c_str(), &old) == 0;
  if (exists && S_ISDIR(old.st_mode)) {
    errno = EISDIR;
    FailToWrite();
  }
  if (exists && access(target_.c_str(), W_OK) != 0) FailToWrite();
  const std::optional<fs::path> destination = FollowLinks(target_);
  if (!destination || (exists && !S_ISREG(old.st_mode))) return;

  std::random_device entropy;
  path_ = destination->parent_path() / fmt::format(".draft-{:08x}{:08x}", entropy(), entropy());
  const mode_t mode = exists ? old.st_mode & ACCESSPERMS : DEFFILEMODE;
  const int descriptor =
      TEMP_FAILURE_RETRY(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (descriptor < 0) FailToWrite();
  if (exists) fchmod(descriptor, mode | S_IWUSR);  // the umask has had its say
  close(descriptor);
  destination_ = *destination;
}

DraftFile::~DraftFile() {
  if (!destination_.empty()) unlink(path_.c_str());
}

void DraftFile::Commit() {
  if (destination_.empty()) return;
  const int descriptor = TEMP_FAILURE_RETRY(open(path_.c_str(), O_WRONLY | O_CLOEXEC));
  if (descriptor < 0) FailToWrite();
  const int error = TEMP_FAILURE_RETRY(fsync(descriptor)) == 0 ? 0 : errno;
  close(descriptor);
  errno = error;
  if (error != 0 || rename(path_.c_str(), destination_.c_str()) != 0) FailToWrite();
  destination_.clear();
}

void DraftFile::FailToWrite() const {
  const int error = errno;
  internal::Fail(error == ENOENT ? Code::kNotFound : Code::kFailedPrecondition,
                 "cannot write {}: {}", target_.string(), std::generic_category().message(error));
}

}  // namespace opdock
