#include "transaction.h"

#include <utility>

#include "draft.h"
#include "leftovers.h"

namespace checkpoint {

Transaction::Transaction(const od::Call& call, std::string head, Folder folder)
    : call_(call), folder_(fs::FolderOf(head)), head_{std::move(head)} {
  fs::RequireWritable(call, head_.path);
  made_folder_ = folder == Folder::kMake && fs::MakeFolder(call, folder_);
  head_.draft = DraftPath(folder_);
  if (!made_folder_) ClearLeftovers(call, folder_);
}

Transaction::~Transaction() {
  if (!head_.is_placed) RollBack();
}

Transaction::Change& Transaction::AddData(const std::string& path) {
  fs::RequireWritable(call_, path);
  return data_.emplace_back(Change{path, DraftPath(folder_)});
}

const fs::File& Transaction::CreateDraft(Change& change) {
  // Keeps ClearLeftovers away until the draft is marked as in use.
  std::optional<fs::FolderLock> lock;
  if (!lock_) lock.emplace(call_, folder_, od::Access::kRead);
  return change.file.emplace(fs::File::Create(call_, change.draft, change.path));
}

void Transaction::AdoptData(const std::string& source, const std::string& path) {
  const fs::File original = fs::File::Open(call_, source);
  original.Sync();  // TensorFlow does not flush what it saves
  Lock();           // a link is not marked as in use
  Change& change = AddData(path);
  if (fs::TryLink(call_, source, change.draft)) return;
  Copy(original, change);
}

void Transaction::CopyData(const std::string& source, const std::string& path) {
  const fs::File original = fs::File::Open(call_, source);
  Lock();  // a closed draft is not marked as in use
  Copy(original, AddData(path));
}

// Closes the draft, since a merge may have more shards than a process has descriptors.
void Transaction::Copy(const fs::File& original, Change& change) {
  const fs::File& copy = CreateDraft(change);
  original.Scan(call_, [&](uint64_t offset, std::string_view bytes) { copy.Write(offset, bytes); });
  copy.Sync();
  change.file.reset();
}

void Transaction::Lock() {
  if (!lock_) lock_.emplace(call_, folder_, od::Access::kWrite);
}

void Transaction::Commit() {
  for (const Change& change : data_) {
    if (change.file) change.file->Sync();
  }
  Lock();
  const std::optional<uint64_t> old_head =
      data_.empty() ? std::nullopt : FindFingerprint(call_, head_.path);
  AddAliases(old_head);
  // In this order a journalling file system commits the aliases along with the head, and has
  // nothing left to write for the folder.
  if (head_.file) head_.file->Sync();
  if (old_head) fs::SyncFolder(folder_);

  for (Change& change : data_) Place(change);
  // No alias covers a new prefix, so its head must not reach the disk before its data.
  if (!old_head && !data_.empty()) fs::SyncFolder(folder_);
  Place(head_);
  fs::SyncFolder(folder_);
  if (made_folder_) fs::SyncFolder(fs::FolderOf(folder_));

  for (const Change& change : data_) {
    fs::TryRemove(call_, change.draft);  // renaming one link of a file onto another leaves both
    if (!change.backup.empty()) fs::TryRemove(call_, change.backup);
  }
}

void Transaction::AddAliases(std::optional<uint64_t> old_head) {
  const uint64_t old_id = old_head.value_or(0);
  const uint64_t new_id = old_head ? Fingerprint(call_, fs::File::Open(call_, head_.draft)) : 0;
  for (Change& change : data_) {
    // An alias that a dead writer left is the old head's true data.
    const std::string backup = AliasPath(change.path, old_id);
    if (fs::KindOf(backup) == fs::Kind::kFile) {
      change.backup = backup;
    } else if (fs::KindOf(change.path) == fs::Kind::kFile) {
      if (!fs::TryLink(call_, change.path, backup)) fs::Rename(call_, change.path, backup);
      change.backup = backup;
    }
    if (new_id == old_id) continue;
    const std::string alias = AliasPath(change.path, new_id);
    fs::Rename(call_, change.draft, alias);
    fs::TryRemove(call_, std::exchange(change.draft, alias));
  }
}

void Transaction::Place(Change& change) {
  fs::Rename(call_, change.draft, change.path);
  change.is_placed = true;
}

// Data that cannot be put back keeps its alias, under which readers find it.
void Transaction::RollBack() noexcept {
  for (const Change& change : data_) {
    fs::TryRemove(call_, change.draft);
    if (change.backup.empty()) {
      if (change.is_placed) fs::TryRemove(call_, change.path);
    } else {
      TryPromote(call_, change.backup, change.path);
    }
  }
  fs::TryRemove(call_, head_.draft);
  if (made_folder_) fs::TryRemoveFolder(call_, folder_);
}

}  // namespace checkpoint
