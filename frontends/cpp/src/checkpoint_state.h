// The file named `checkpoint`, in which TensorFlow too lists a folder's checkpoints.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace opdock::train {

struct CheckpointState {
  struct Entry {
    std::string prefix;  // absolute, or from the folder
    // A comment in the file marks what a Saver wrote, and so may delete.
    bool is_ours = false;
  };

  // Empty if the file is missing or malformed. Throws if it cannot be read.
  static CheckpointState Read(const std::filesystem::path& folder);
  // Replaces the file atomically, and flushes it to disk. The caller has locked the folder.
  void Write(const std::filesystem::path& folder) const;

  bool exists = false;
  std::string latest;
  std::vector<Entry> all;  // oldest first
  // Ours that are no longer listed, but whose files may remain. Comments in the file name them.
  std::vector<std::string> dropped;
};

}  // namespace opdock::train
