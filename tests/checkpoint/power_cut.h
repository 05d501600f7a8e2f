// What a folder may hold after the power fails, by no more than POSIX promises: a file has its
// content only once it was flushed, and any subset of the changes to names since the folder's last
// flush may have reached the disk.
#pragma once

#include <sys/types.h>

#include <fstream>
#include <map>
#include <set>
#include <vector>

#include "checkpoint/file_hooks.h"

namespace opdock::testing {

class PowerCut {
 public:
  using Image = std::map<std::string, std::string>;  // contents by name

  // What the folder holds now is on disk.
  explicit PowerCut(std::filesystem::path folder);

  // Call this before each operation.
  void Observe(const FileOperation& operation);
  // All that a cut, or a kill, may leave at this moment.
  std::set<Image> Images();

 private:
  using Names = std::map<std::string, ino_t>;  // in a change, 0 removes the name

  void NoteChange();

  std::filesystem::path folder_;
  std::map<ino_t, std::string> flushed_contents_;
  Names flushed_names_;
  Names names_;
  std::vector<Names> changes_;
  std::map<ino_t, std::ifstream> open_files_;  // so that no inode's number is used again
};

}  // namespace opdock::testing
