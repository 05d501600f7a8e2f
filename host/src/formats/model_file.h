// Finding out what a path holds, and reading it.
#pragma once

#include <opdock/model.h>

#include "ir/library.h"

namespace opdock::internal {

// What a model's file says. It refers to tensors and nodes by name, and may name some that the
// graph lacks.
struct ModelDefinition {
  struct Signature {
    std::string method;
    // By key. A sparse or composite tensor appears as its parts.
    std::map<std::string, std::string> inputs;
    std::map<std::string, std::string> outputs;
    std::vector<AttrDefinition> defaults;  // tensors, named by their keys
  };
  struct Asset {
    std::string tensor;  // to be fed the file's path
    std::string file;    // in the folder "assets"
  };
  struct Saver {
    std::string filename;
    std::string save;
    std::string restore;  // empty if there is no saver
  };

  GraphDefinition graph;
  std::vector<std::string> tags;
  std::map<std::string, Signature> signatures;
  std::vector<Asset> assets;
  std::vector<std::string> init_ops;
  Saver saver;
};

struct ModelFile {
  using Tags = std::optional<std::vector<std::string>>;

  // Throws, with what to do about it, if the path is no model of TensorFlow's.
  static ModelFile Find(const std::filesystem::path& path);

  // The constants count against `budget`.
  ModelDefinition Read(const Tags& tags, const std::shared_ptr<MemoryBudget>& budget) const;
  std::string ReadMetaGraphBytes(const Tags& tags) const;
  // The prefix of the checkpoint that comes with it; empty for a GraphDef.
  std::filesystem::path Checkpoint() const;
  ModelFiles OwnFiles() const;

  std::filesystem::path path;
  ModelFormat format;
};

}  // namespace opdock::internal
