#include "patterns.h"

#include <fmt/format.h>
#include <fnmatch.h>
#include <opdock/error.h>

namespace opdock::train {

bool MatchesAny(std::span<const std::string> patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

void RequireMatches(std::span<const std::string> patterns, std::span<const std::string> names) {
  constexpr size_t kMostShown = 20;
  for (const std::string& pattern : patterns) {
    const auto matches = [&](const std::string& name) { return MatchesAny({&pattern, 1}, name); };
    if (std::ranges::any_of(names, matches)) continue;
    throw Error(Code::kNotFound,
                fmt::format("no variable's name matches '{}'; the names are {}{}", pattern,
                            fmt::join(names.first(std::min(names.size(), kMostShown)), ", "),
                            names.size() > kMostShown ? " and more" : ""));
  }
}

}  // namespace opdock::train
