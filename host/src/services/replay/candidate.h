// Builds under test, as the runtime sees them. They run in a child process, so that nothing they do
// reaches the program, and so that their devices and the libraries that they need are their own.
#pragma once

#include "registry/generation.h"
#include "services/replay/child_process.h"
#include "services/replay/messages.h"

namespace opdock::internal {

// Whether the two entries have the same path and options.
bool HaveSameSource(const PluginConfig& a, const PluginConfig& b);
// Empty if the file is too damaged to have one.
std::string BuildIdIfAny(const std::filesystem::path& library);

// What a child needs to run the plugins of `config`, which is complete. `fresh` has the builds
// under test, each with the copy to load, if any. The other builds are those of `active`.
Setup SetupFor(Config config, const Generation& active, std::map<std::string, SharedFile> fresh);
// The same for the config of `active`, with a copy of the library at `path` for one plugin.
Setup SetupFor(const Generation& active, const std::string& plugin,
               const std::filesystem::path& path, SharedFile copy);
// The same for any config. Its builds are under test, but for those that `active` has as they are.
Setup SetupToCompare(const Config& against, const Generation& active);

// Not thread-safe.
class Candidate {
 public:
  // Starts the child, which has the time of `config.trial` for each task. Throws if the plugins do
  // not load. After a stop, every function throws CANCELLED.
  explicit Candidate(Setup setup, std::stop_token stop = {});

  // A crash or a hang is a divergence, and the end of the child.
  Reply Compare(Replay replay);
  bool is_running() const { return child_.has_value() && child_->is_ours(); }
  // Lets the child shut its plugins down. Throws if that goes wrong.
  void Finish();

 private:
  void Start();
  void Allow(std::chrono::nanoseconds time);
  // Returns the final reply, or the one with the case that was asked for.
  Reply Exchange(Replay& replay);
  // In a catch block: ends the child, and says what became of it, as in "crashed (Aborted)".
  std::string Bury();

  const Setup setup_;
  const std::stop_token stop_;
  std::optional<ChildProcess> child_;
  std::chrono::nanoseconds allowed_{};
  std::shared_ptr<const std::string> graph_def_;  // that the child has
  Divergence last_node_;                          // at which it ran a fresh kernel
};

}  // namespace opdock::internal
