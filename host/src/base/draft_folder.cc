#include "base/draft_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <random>

#include "base/errors.h"

namespace opdock::internal {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void FailToWrite(const fs::path& path, int error) {
  Fail(Code::kFailedPrecondition, "cannot write {}: {}", path.string(),
       std::generic_category().message(error));
}

// Returns errno, or 0.
int Flush(const fs::path& path) {
  const int descriptor = TEMP_FAILURE_RETRY(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (descriptor < 0) return errno;
  const int error = TEMP_FAILURE_RETRY(fsync(descriptor)) == 0 ? 0 : errno;
  close(descriptor);
  return error == EINVAL ? 0 : error;  // some file systems cannot flush a folder
}

}  // namespace

DraftFolder::DraftFolder(const fs::path& target) {
  std::error_code error;
  target_ = fs::weakly_canonical(fs::current_path() / target, error);
  if (!target_.has_filename()) target_ = target_.parent_path();
  if (!error) fs::create_directories(target_.parent_path(), error);
  std::random_device entropy;
  path_ = target_.parent_path() / fmt::format(".draft-{:08x}{:08x}", entropy(), entropy());
  // The draft gets the permissions of the folder that it is to replace.
  if (!error && fs::is_directory(target_)) {
    fs::create_directory(path_, target_, error);
  } else if (!error) {
    fs::create_directory(path_, error);
  }
  if (error) FailToWrite(target, error.value());
}

DraftFolder::~DraftFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);  // after an exchange, this is the old folder
}

void DraftFolder::Commit() {
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path_)) {
    if (const int error = Flush(entry.path())) FailToWrite(target_, error);
  }
  if (const int error = Flush(path_)) FailToWrite(target_, error);
  if (std::rename(path_.c_str(), target_.c_str()) != 0) {
    if (errno != ENOTEMPTY && errno != EEXIST) FailToWrite(target_, errno);
    if (renameat2(AT_FDCWD, path_.c_str(), AT_FDCWD, target_.c_str(), RENAME_EXCHANGE) != 0) {
      if (errno != EINVAL && errno != ENOSYS) FailToWrite(target_, errno);
      Fail(Code::kFailedPrecondition,
           "the file system of {} cannot replace a folder in one step; name a new folder",
           target_.string());
    }
  }
  Flush(target_.parent_path());  // the new folder is in place, so a failure changes nothing
}

}  // namespace opdock::internal
