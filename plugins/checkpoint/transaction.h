// Replaces a checkpoint's files so that, whenever the work is cut short, readers find all the old
// ones or all the new ones.
//
// The *head* is the file that readers open first: a V2 index, or a V1 file. A rename replaces that
// atomically, but not the data files with it. So before any name changes, each old and each new
// data file gets an alias (see leftovers.h) that ties it to its own head, and the folder is
// flushed. From then on any subset of the renames may reach the disk.
#pragma once

#include <deque>
#include <optional>

#include "file_system.h"

namespace checkpoint {

// If the transaction ends before its head is in place, everything is put back as it was.
class Transaction {
 public:
  enum class Folder : uint8_t { kMustExist, kMake };  // its parent must exist either way

  // Clears away what dead writers have left in the head's folder.
  Transaction(const od::Call& call, std::string head, Folder folder);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  // New files that will become the head, and the data file `path`.
  const fs::File& CreateHead() { return CreateDraft(head_); }
  const fs::File& CreateData(const std::string& path) { return CreateDraft(AddData(path)); }
  // The file `source` will also become the data file `path`. It is copied if it cannot be linked.
  void AdoptData(const std::string& source, const std::string& path);
  // The same, always as a copy.
  void CopyData(const std::string& source, const std::string& path);

  // When this returns, the new files are on disk. Other writers and readers of the folder wait from
  // here, or from AdoptData or CopyData, until the transaction ends.
  void Commit();

 private:
  struct Change {
    std::string path;
    std::string draft;   // the new file's name until it is placed
    std::string backup;  // the alias of the file that was at `path`, if any
    std::optional<fs::File> file;
    bool is_placed = false;
  };

  Change& AddData(const std::string& path);
  const fs::File& CreateDraft(Change& change);
  void Copy(const fs::File& original, Change& change);
  void Lock();
  void AddAliases(std::optional<uint64_t> old_head);
  void Place(Change& change);
  void RollBack() noexcept;

  const od::Call& call_;
  std::string folder_;
  bool made_folder_ = false;
  Change head_;
  std::deque<Change> data_;
  std::optional<fs::FolderLock> lock_;
};

}  // namespace checkpoint
