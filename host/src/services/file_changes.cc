#include "services/file_changes.h"

#include <utility>

namespace opdock::internal {

FileChanges::FileChanges(const Config& config) {
  for (const PluginConfig& plugin : config.plugins) NoteRead(plugin.path);
}

void FileChanges::NoteRead(const std::filesystem::path& file) {
  const MutexLock lock(mutex_);
  when_read_[file] = StampOf(file);
}

void FileChanges::NoteReadIfNew(const std::filesystem::path& file) {
  const MutexLock lock(mutex_);
  when_read_.emplace(file, StampOf(file));
}

bool FileChanges::HasSettledChange(const std::filesystem::path& file) {
  const MutexLock lock(mutex_);
  const FileStamp now = StampOf(file);
  const bool stood_still = std::exchange(when_polled_[file], now) == now;
  const bool exists = now != FileStamp();
  return stood_still && exists && std::exchange(when_read_[file], now) != now;
}

}  // namespace opdock::internal
