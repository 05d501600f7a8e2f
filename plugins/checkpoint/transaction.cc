#include "transaction.h"

#include <random>

namespace checkpoint {
namespace {

std::string TemporaryName(const std::string& path) {
  std::random_device entropy;
  return path + ".tempstate" + std::to_string(std::uniform_int_distribution<uint64_t>()(entropy));
}

}  // namespace

Transaction::~Transaction() {
  files_.clear();
  if (!is_committed_) RollBack();
}

void Transaction::MakeFolder() { made_folder_ = fs::MakeFolder(folder_); }

const fs::File& Transaction::Create(const std::string& path) {
  const Change& change = changes_.emplace_back(Change{path, TemporaryName(path)});
  return files_.emplace_back(fs::File::Create(change.temporary));
}

void Transaction::Adopt(const std::string& source, const std::string& path) {
  fs::File::Open(source).Sync();  // TensorFlow does not flush what it saves
  Change& change = changes_.emplace_back(Change{path, TemporaryName(path)});
  if (fs::TryLink(source, change.temporary)) return;
  change.moved_from = source;
  fs::Rename(source, change.temporary);
}

void Transaction::Commit() {
  for (const fs::File& file : files_) file.Sync();
  for (Change& change : changes_) {
    if (fs::KindOf(change.path) != fs::Kind::kFile) continue;
    change.backup = TemporaryName(change.path);
    if (!fs::TryLink(change.path, change.backup)) fs::Rename(change.path, change.backup);
  }
  // With the backups made, no rename frees a file, so that these follow each other closely.
  for (Change& change : changes_) {
    fs::Rename(change.temporary, change.path);
    change.is_renamed = true;
  }
  fs::SyncFolder(folder_);
  if (made_folder_) fs::SyncFolder(fs::FolderOf(folder_));
  is_committed_ = true;

  for (const Change& change : changes_) {
    fs::TryRemove(change.temporary);  // renaming one link of a file onto another leaves both
    if (!change.backup.empty()) fs::TryRemove(change.backup);
  }
}

// A file that cannot be put back stays under its temporary name, rather than being lost.
void Transaction::RollBack() noexcept {
  for (const Change& change : changes_) {
    const bool is_needed = !change.moved_from.empty();
    if (change.is_renamed && (is_needed || change.backup.empty())) {
      if (!fs::TryRename(change.path, change.temporary) && is_needed) continue;
    }
    if (!change.backup.empty() && fs::TryRename(change.backup, change.path)) {
      fs::TryRemove(change.backup);
    }
  }
  // Only now are all old names free again.
  for (const Change& change : changes_) {
    if (change.moved_from.empty()) {
      fs::TryRemove(change.temporary);
    } else {
      fs::TryRename(change.temporary, change.moved_from);
    }
  }
  if (made_folder_) fs::TryRemoveFolder(folder_);
}

}  // namespace checkpoint
