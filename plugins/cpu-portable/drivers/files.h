// Whole files, named by a graph. The host may refuse the access.
#pragma once

#include "drivers/basics.h"

namespace portable {

// The path in a string scalar. `what` names the argument.
std::string PathArgument(od::In<od::String> path, std::string_view what);
// A regular file of at most 4 GiB, in scratch memory.
std::string_view ReadFile(od::Call& call, const std::string& path);
// Makes the folders above the file too.
void WriteFile(od::Call& call, const std::string& path, std::string_view content);

// Up to `limit` lines of a file, or all if that is -1, without a byte order mark or line ends.
// Blank lines at the end do not count, and no other may be blank.
std::span<const std::string_view> ReadLines(od::Call& call, const std::string& path, int64_t limit);

}  // namespace portable
