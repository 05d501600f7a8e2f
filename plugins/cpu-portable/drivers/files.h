// Whole files, named by a graph. The config must allow the access.
#pragma once

#include "drivers/basics.h"

namespace portable {

// The path in a string scalar. `what` names the argument.
std::string PathArgument(od::In<od::String> path, std::string_view what);
std::string ReadFile(od::Call& call, const std::string& path);
// Makes the folders above the file too.
void WriteFile(od::Call& call, const std::string& path, std::string_view content);

// Up to `limit` lines of `text`, or all if that is -1. None may be blank.
std::vector<std::string_view> SplitLines(std::string_view text, int64_t limit,
                                         const std::string& path);

}  // namespace portable
