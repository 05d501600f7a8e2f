// Keeps the latest checkpoints of a model in a folder.
#pragma once

#include <opdock/session.h>
#include <opdock/train/variables.h>

namespace opdock::train {

// The prefix that the folder's `checkpoint` file calls the latest, if that checkpoint exists.
std::optional<std::filesystem::path> LatestCheckpoint(const std::filesystem::path& folder);

struct SaverOptions {
  int keep = 3;  // 0 keeps all
};

// The folder's `checkpoint` file is all the state, so a new Saver goes on where an old one stopped,
// also after the folder has moved. One Saver at a time may write to a folder.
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
  // Restores the latest checkpoint and returns its prefix, or else runs the initializers.
  std::optional<std::filesystem::path> RestoreOrInitialize(Session& session) const;

 private:
  Variables variables_;
  std::filesystem::path folder_;
  SaverOptions options_;
  Output prefix_;
  Operation save_;
  std::vector<Output> restored_;
  std::vector<Operation> assignments_;
};

}  // namespace opdock::train
