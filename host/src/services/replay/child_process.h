// The process in which a candidate build runs. It is started by exec, so it shares no library, no
// device and no lock with the program.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "base/fork.h"
#include "services/replay/channel.h"

namespace opdock::internal {

// Where the child finds its end of the channel.
inline constexpr int kChildSocket = 3;

// Not thread-safe.
class ChildProcess {
 public:
  // Throws if it cannot be started. `stop` ends any wait on the channel.
  explicit ChildProcess(std::stop_token stop);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess() { Kill(); }

  Channel& channel() { return *channel_; }
  // False in a fork of the process that started it.
  bool is_ours() const { return fork_count_ == ForkCount(); }

  // For one that has closed its channel: what ended it, such as "crashed (Aborted)". Empty if it
  // exited with 0, or if the program collects its children itself.
  std::string CauseOfEnd();

 private:
  // Whether it has ended, and if so how.
  bool Collect(int options, int& status);
  void Kill();

  const uint32_t fork_count_ = ForkCount();
  std::optional<Channel> channel_;
  pid_t pid_ = 0;  // 0 once it is collected
};

}  // namespace opdock::internal
