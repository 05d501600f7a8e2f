// The V2 format: PREFIX.index, a table of entries, and PREFIX.data-*, the tensors' bytes.
#pragma once

#include "reader.h"
#include "save_request.h"

namespace checkpoint {

std::string IndexPath(const std::string& prefix);
std::string DataPath(const std::string& prefix, int shard, int shard_count);
bool HasIndex(const std::string& prefix);
// The prefix, if `path` is named like an index or a data file.
std::optional<std::string> PrefixOf(const std::string& path);
// If `path` is one file of a bundle, fails and says what to pass instead.
void RequirePrefix(const std::string& path);

void WriteBundle(const od::Call& call, const SaveRequest& request);
std::unique_ptr<Reader> ReadBundle(const od::Call& call, const std::string& prefix);

struct MergeOptions {
  bool delete_old_folders = false;
  bool allow_missing = false;
  bool keep_inputs = false;  // copy their data files, and only read them
};
// Moves the inputs' data files to `destination`, under one index. It may be one of the inputs.
void MergeBundles(const od::Call& call, const std::vector<std::string>& inputs,
                  const std::string& destination, const MergeOptions& options);

}  // namespace checkpoint
