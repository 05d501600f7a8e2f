// Which files a node may use.
//
// A config's [files] binds every node. Without it, the program's own nodes are free, and those of a
// loaded model get the model's own files and the paths that the caller feeds.
#pragma once

#include <opdock/session.h>

#include <unordered_set>

#include "base/path_walk.h"
#include "ir/library.h"

namespace opdock::internal {

// The strings that the caller fed to a run, any of which may be a path.
class FedPaths {
 public:
  FedPaths() = default;
  explicit FedPaths(std::span<const Feed> feeds) : feeds_(feeds) {}

  // Those that may be read, or those under which a checkpoint may be saved.
  const std::unordered_set<std::string_view>& For(bool writes);

 private:
  struct Sets {
    std::unordered_set<std::string_view> to_read;
    std::unordered_set<std::string_view> to_save;
  };

  std::span<const Feed> feeds_;
  std::unique_ptr<Sets> sets_;  // made when first asked for, which most runs never do
};

// The rules for one kernel call.
class FileRules {
 public:
  // `model` is null for the program's own nodes. `op_flags` are OD_OP_*.
  FileRules(const FileAccess& config, const ModelFiles* model, uint32_t op_flags, FedPaths& fed)
      : config_(config), model_(model), op_flags_(op_flags), fed_(fed) {}

  // These are the ABI's entries. They throw PERMISSION_DENIED, or give a descriptor or errno
  // negated.
  void Check(const std::string& path, bool writes) const;
  int Open(const std::string& path, int flags) const;
  int OpenFolderOf(const std::string& path) const;

 private:
  bool IsFree(const std::string& path, bool writes) const;
  bool MayRead(const std::string& path, const PathWalk& walk) const;
  // `place` has no link among its folders.
  bool MayWrite(const std::filesystem::path& place) const;
  bool IsModelsOwn(const PathWalk& walk) const;
  [[noreturn]] void Refuse(const std::string& path, const std::filesystem::path& place,
                           bool writes) const;

  const FileAccess& config_;
  const ModelFiles* model_;
  const uint32_t op_flags_;
  FedPaths& fed_;
};

}  // namespace opdock::internal
