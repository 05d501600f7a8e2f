// Every system call that the plugin makes on a file. Failures are od::Errors that name the path.
// Whatever opens, creates, renames or removes a file goes through the call, which may refuse it.
#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <functional>
#include <opdock/plugin/call.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace checkpoint::fs {

// An open regular file. Reads and writes name their offset, so threads may share one.
class File {
 public:
  static File Open(const od::Call& call, const std::string& path);
  // `path` must not exist. The file is marked as in use while it is open, and messages call it
  // `name`.
  static File Create(const od::Call& call, const std::string& path, std::string name);
  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  const std::string& path() const { return path_; }
  uint64_t size() const { return size_; }  // when it was opened

  // These transfer everything or fail, and use up `parts`, of which there are at most kMaxParts.
  static constexpr size_t kMaxParts = 1024;
  void Read(uint64_t offset, std::span<iovec> parts) const;
  void Write(uint64_t offset, std::span<iovec> parts) const;
  void Read(uint64_t offset, std::span<char> target) const;
  void Write(uint64_t offset, std::string_view bytes) const;
  // Reads the whole file, a piece at a time.
  void Scan(const od::Call& call,
            const std::function<void(uint64_t offset, std::string_view bytes)>& take) const;

  // Claims disk space for the first `size` bytes, where the file system can.
  void Reserve(uint64_t size) const;
  // Sends a range on its way to the disk, so that Sync has less to wait for.
  void StartWriteback(uint64_t offset, uint64_t size) const;
  void Sync() const;

 private:
  File(int descriptor, std::string path) : descriptor_(descriptor), path_(std::move(path)) {}

  int descriptor_;
  std::string path_;
  uint64_t size_ = 0;
};

// Orders those who read a folder's checkpoints and those who replace them, in all processes. It
// does nothing where a folder cannot be locked.
class FolderLock {
 public:
  // Waits for the lock, unless the run is cancelled first.
  FolderLock(const od::Call& call, const std::string& folder, od::Access access);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() { Release(); }

  void Release() noexcept;

 private:
  int descriptor_;
};

// Whether the process that made this file with File::Create is known to have let go of it.
bool IsAbandoned(const od::Call& call, const std::string& path);

// Fails unless the node may change both the entry `path` and what it leads to.
void RequireWritable(const od::Call& call, const std::string& path);

enum class Kind : uint8_t { kAbsent, kFile, kFolder };
Kind KindOf(const std::string& path);

// "." if the path names no folder.
std::string FolderOf(const std::string& path);
// One spelling for each entry of a folder. The folder must exist.
std::string Canonical(const std::string& path);
// The paths that match a shell pattern, sorted. Leading folders that exist are taken literally.
std::vector<std::string> Match(const od::Call& call, const std::string& pattern);
// The names in a folder, or as many as can be read.
std::vector<std::string> List(const std::string& folder);

// Makes the last level only. Returns false if the folder was there.
bool MakeFolder(const od::Call& call, const std::string& path);
void SyncFolder(const std::string& path);
void Rename(const od::Call& call, const std::string& from, const std::string& to);

// For steps that have an alternative, or that only tidy up.
bool TryLink(const od::Call& call, const std::string& from, const std::string& to) noexcept;
bool TryRename(const od::Call& call, const std::string& from, const std::string& to) noexcept;
void TryRemove(const od::Call& call, const std::string& path) noexcept;
void TryRemoveFolder(const od::Call& call,
                     const std::string& path) noexcept;  // only if it is empty

}  // namespace checkpoint::fs
