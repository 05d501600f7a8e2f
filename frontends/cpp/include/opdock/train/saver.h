// Keeps the latest checkpoints of a model in a folder.
#pragma once

#include <opdock/session.h>
#include <opdock/train/ranks.h>
#include <opdock/train/variables.h>

namespace opdock::train {

// The prefix of the folder's latest checkpoint that exists, even if the `checkpoint` file lacks it.
std::optional<std::filesystem::path> LatestCheckpoint(const std::filesystem::path& folder);

struct SaverOptions {
  int keep = 3;  // 0 keeps all
  // All of these make each call together, and all fail if one does. Each saves a shard into the
  // folder, which they must share. Rank 0 restores or initializes, and the others get its values,
  // but for those that a rank saved as its own because they differed.
  Ranks ranks;
};

// The folder is all the state, so a new Saver goes on where an old one stopped,
// also after the folder has moved.
class Saver {
 public:
  // Covers all of `variables`, also those that join them later.
  Saver(const Scope& scope, const Variables& variables, std::filesystem::path folder,
        const SaverOptions& options = {});

  // Writes "ckpt-<step>", records it as the latest, and only then deletes the oldest of those that
  // a Saver wrote. Returns the prefix. Throws ALREADY_EXISTS rather than replace a sound
  // checkpoint that the folder's list does not mark as a Saver's, unless this one resumed from it.
  std::filesystem::path Save(Session& session, int64_t step) const;

  // Sets all variables, or none if the checkpoint does not fit them. It may lack those that joined
  // after the Saver was made: they keep their values, or else get their initial ones.
  void Restore(Session& session, const std::filesystem::path& prefix) const;
  // Restores the newest sound checkpoint and returns its prefix, with a warning for each damaged
  // one that it passes over. Throws if all are damaged, and runs the initializers if there is none.
  std::optional<std::filesystem::path> RestoreOrInitialize(Session& session) const;

 private:
  class Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace opdock::train
