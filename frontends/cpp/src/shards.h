// Which rank of a job saves which variable, and under which key.
//
// A variable that is equal on all ranks is saved once, under its name. Of any other, rank 0 saves
// its value under the name, and each rank whose value differs from that saves its own as
// "rank:N/NAME". No variable can have such a name.
#pragma once

#include "checkpoint_io.h"

namespace opdock::train {

std::string OwnKey(int rank, const Variable& variable);
// Nothing if the key is no rank's own.
std::optional<int> RankOfKey(std::string_view key);

// A hash of each variable's name and value.
std::vector<int64_t> FingerprintsOf(Session& session, const std::vector<Variable>& variables);

// The entries of each rank's shard, given each rank's fingerprints. A shard may be empty.
std::vector<std::vector<Keyed>> ShareOut(const std::vector<Variable>& variables,
                                         const std::vector<std::vector<int64_t>>& fingerprints);

}  // namespace opdock::train
