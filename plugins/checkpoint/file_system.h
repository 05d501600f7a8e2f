// Every system call that the plugin makes on a file. Failures are od::Errors that name the path.
#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace checkpoint::fs {

// An open regular file. Reads and writes name their offset, so threads may share one.
class File {
 public:
  static File Open(const std::string& path);
  static File Create(const std::string& path);  // which must not exist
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

enum class Kind : uint8_t { kAbsent, kFile, kFolder };
Kind KindOf(const std::string& path);

// "." if the path names no folder.
std::string FolderOf(const std::string& path);
// One spelling for each entry of a folder. The folder must exist.
std::string Canonical(const std::string& path);
// The paths that match a shell pattern, sorted. Leading folders that exist are taken literally.
std::vector<std::string> Match(const std::string& pattern);

// Makes the last level only. Returns false if the folder was there.
bool MakeFolder(const std::string& path);
void SyncFolder(const std::string& path);
void Rename(const std::string& from, const std::string& to);

// For steps that have an alternative, or that only tidy up.
bool TryLink(const std::string& from, const std::string& to) noexcept;
bool TryRename(const std::string& from, const std::string& to) noexcept;
void TryRemove(const std::string& path) noexcept;
void TryRemoveFolder(const std::string& path) noexcept;  // only if it is empty

}  // namespace checkpoint::fs
