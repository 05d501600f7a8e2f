// Replacing a folder so that a failure, or a crash, leaves the old one whole.
#pragma once

#include <filesystem>

namespace opdock::internal {

// A new folder beside the target, which takes the target's place on Commit, and is removed
// otherwise. A link is followed.
class DraftFolder {
 public:
  // Makes the folders above the target if they are missing.
  explicit DraftFolder(const std::filesystem::path& target);
  DraftFolder(const DraftFolder&) = delete;
  DraftFolder& operator=(const DraftFolder&) = delete;
  ~DraftFolder();

  const std::filesystem::path& path() const { return path_; }
  // Flushes all of the draft to disk, and exchanges it with the target in one step.
  void Commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path path_;
};

}  // namespace opdock::internal
