// What a Runtime owns: the minimal host's registry and threads, and the services around them.
#pragma once

#include "base/thread_pool.h"
#include "exec/host_table.h"
#include "services/profile.h"
#include "services/watcher.h"

namespace opdock::internal {

// Each part is thread-safe.
class RuntimeState {
 public:
  // The config must be complete.
  explicit RuntimeState(const Config& config)
      : file_changes(config), registry(config, HostTable()), pool(config.threads) {}

  FileChanges file_changes;  // first, so that it sees each plugin's file before that is loaded
  Registry registry;
  Journal journal;
  Profile profile;
  RecentRuns recent_runs;
  Swapper swapper{registry, file_changes, journal, recent_runs};
  // Last, so that their threads end before any plugin is unmapped.
  ThreadPool pool;
  Watcher watcher{swapper, file_changes};
};

// See Runtime::Status.
std::string StatusOf(const RuntimeState& runtime);

}  // namespace opdock::internal
