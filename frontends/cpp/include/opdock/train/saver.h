// Keeps the latest checkpoints of a model in a folder.
#pragma once

#include <opdock/session.h>
#include <opdock/train/ranks.h>
#include <opdock/train/variables.h>

namespace opdock::train {

// The prefix that the folder's `checkpoint` file calls the latest, if that checkpoint exists.
std::optional<std::filesystem::path> LatestCheckpoint(const std::filesystem::path& folder);

struct SaverOptions {
  int keep = 3;  // 0 keeps all
  // All of these make each call together, and all fail if one does. Each saves a shard into the
  // folder, which they must share. Rank 0 restores or initializes, and the others get its values.
  Ranks ranks;
};

// The folder's `checkpoint` file is all the state, so a new Saver goes on where an old one stopped,
// also after the folder has moved.
class Saver {
 public:
  // Covers the variables added so far, so make it after Minimize.
  Saver(const Scope& scope, const Variables& variables, std::filesystem::path folder,
        const SaverOptions& options = {});

  // Writes "ckpt-<step>", records it as the latest, and only then deletes the oldest of those that
  // a Saver wrote. Returns the prefix.
  std::filesystem::path Save(Session& session, int64_t step) const;

  // Sets all variables, or none if the checkpoint does not fit them.
  void Restore(Session& session, const std::filesystem::path& prefix) const;
  // Restores the newest sound checkpoint and returns its prefix, with a warning for each damaged
  // one that it passes over. Throws if all are damaged, and runs the initializers if there is none.
  std::optional<std::filesystem::path> RestoreOrInitialize(Session& session) const;

 private:
  class Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace opdock::train
