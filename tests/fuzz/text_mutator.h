// Changes a protobuf in text format so that it most often still parses, which flipping bytes does
// not.
#pragma once

#include <string>
#include <vector>

namespace opdock::fuzz {

// `ops` are names to try in the place of a node's op.
std::string MutateText(std::string_view text, const std::vector<std::string>& ops, unsigned seed);

}  // namespace opdock::fuzz
