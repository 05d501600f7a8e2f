// Finding out what a path holds, and reading it.
#pragma once

#include <opdock/model.h>

#include "ir/library.h"
#include "proto/opdock_model.pb.h"

namespace opdock::internal {

struct ModelFile {
  // Throws, with what to do about it, if the path is no model of TensorFlow's.
  static ModelFile Find(const std::filesystem::path& path);

  // A GraphDef comes as a MetaGraph that has nothing else.
  proto::MetaGraph Read(const std::optional<std::vector<std::string>>& tags) const;
  // The prefix of the checkpoint that comes with it; empty for a GraphDef.
  std::filesystem::path Checkpoint() const;
  ModelFiles OwnFiles() const;

  std::filesystem::path path;
  ModelFormat format;
};

}  // namespace opdock::internal
