// Which of a runtime's files have changed since it read them.
#pragma once

#include <opdock/config.h>

#include "base/mutex.h"
#include "registry/plugin_file.h"

namespace opdock::internal {

// Thread-safe.
class FileChanges {
 public:
  // Takes the config's plugins as read.
  explicit FileChanges(const Config& config);

  // Comes just before the file is read, so that no later change is missed.
  void NoteRead(const std::filesystem::path& file);
  void NoteReadIfNew(const std::filesystem::path& file);
  // True once for each change, when the file exists and has stood still since the last call.
  bool HasSettledChange(const std::filesystem::path& file);

 private:
  Mutex mutex_;
  std::map<std::filesystem::path, FileStamp> when_read_ OPDOCK_GUARDED_BY(mutex_);
  std::map<std::filesystem::path, FileStamp> when_polled_ OPDOCK_GUARDED_BY(mutex_);
};

}  // namespace opdock::internal
