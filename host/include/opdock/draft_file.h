// Replacing a file so that a failure leaves the old one.
#pragma once

#include <filesystem>

namespace opdock {

// A new file beside the target, which takes the target's place and permissions on Commit, and is
// removed otherwise. A link is followed. A device or a pipe cannot be replaced, and is written as
// it is.
class DraftFile {
 public:
  // Throws if the target is a folder, or may not be written.
  explicit DraftFile(std::filesystem::path target);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile();

  // Where to write. Close the file before Commit.
  const std::filesystem::path& path() const { return path_; }
  const std::filesystem::path& target() const { return target_; }

  // Flushes the draft to disk, and renames it.
  void Commit();
  // Throws the error for a write that has just failed and set errno.
  [[noreturn]] void FailToWrite() const;

 private:
  std::filesystem::path target_;
  std::filesystem::path destination_;  // the target without links; empty if no rename is due
  std::filesystem::path path_;
};

}  // namespace opdock
