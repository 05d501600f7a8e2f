// The V1 format: one table with the list of tensors under the empty key, and the values of each
// slice under its SliceKey. The shards of a checkpoint are independent files.
#pragma once

#include "reader.h"
#include "save_request.h"

namespace checkpoint {

void WriteSliceFile(const od::Call& call, const SaveRequest& request);

// `pattern` is what the files matched, for messages.
std::unique_ptr<Reader> ReadSliceFiles(const od::Call& call, const std::string& pattern,
                                       std::vector<std::string> files);

}  // namespace checkpoint
