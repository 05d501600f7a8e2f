// Puts a set of files into one folder: all of them, or none.
#pragma once

#include <deque>

#include "file_system.h"

namespace checkpoint {

// Files wait under temporary names until Commit. If the transaction ends without one, or Commit
// fails, everything is put back as it was, replaced files included.
class Transaction {
 public:
  explicit Transaction(std::string folder) : folder_(std::move(folder)) {}
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  // Makes the folder if it is absent; its parent must exist.
  void MakeFolder();
  // A new file that will become `path`. It lives as long as the transaction.
  const fs::File& Create(const std::string& path);
  // The existing file `source` will become `path`. Where there are hard links it also keeps its old
  // name, so that a crash cannot take it from the checkpoint it belongs to.
  void Adopt(const std::string& source, const std::string& path);

  // Flushes the files, renames them in the order added, and flushes the folder.
  void Commit();

 private:
  struct Change {
    std::string path;
    std::string temporary;
    std::string moved_from;  // empty unless `temporary` is the only name of an adopted file
    std::string backup;      // of the file that was at `path`, if any
    bool is_renamed = false;
  };

  void RollBack() noexcept;

  std::string folder_;
  std::deque<fs::File> files_;
  std::vector<Change> changes_;
  bool made_folder_ = false;
  bool is_committed_ = false;
};

}  // namespace checkpoint
