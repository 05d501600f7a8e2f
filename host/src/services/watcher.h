// Swapping when a watched file changes. Polling sees every way of replacing a file, such as turning
// a link to another folder, and works on network file systems.
#pragma once

#include "base/fork.h"
#include "services/swapper.h"

namespace opdock::internal {

// Thread-safe.
class Watcher {
 public:
  Watcher(Swapper& swapper, FileChanges& files) : swapper_(swapper), files_(files) {
    StartIfAsked();
  }

  // Starts the thread once the config in effect watches anything.
  void StartIfAsked();

 private:
  void Watch(const std::stop_token& stop);
  void Poll(const std::stop_token& stop);

  Swapper& swapper_;
  FileChanges& files_;
  Mutex mutex_;
  BackgroundThread thread_ OPDOCK_GUARDED_BY(mutex_);
};

}  // namespace opdock::internal
