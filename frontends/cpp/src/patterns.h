// Choosing variables by their names.
#pragma once

#include <span>
#include <string>

namespace opdock::train {

// Whether one of the shell patterns, in which `*` also matches `/`, matches all of the name.
bool MatchesAny(std::span<const std::string> patterns, const std::string& name);

// Throws NOT_FOUND for a pattern that matches none of the names, since that is a mistake.
void RequireMatches(std::span<const std::string> patterns, std::span<const std::string> names);

}  // namespace opdock::train
