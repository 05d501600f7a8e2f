// The options that a plugin offers for tuning, with OD_TUNING. See docs/tuning.md.
#pragma once

#include <opdock/attr.h>

#include <filesystem>

namespace opdock {

struct OptionChoice {
  std::string option;
  AttrValue value;
  bool narrows = false;  // it keeps fewer bits than the graph asks for
};

// Reads the file without loading it. Empty if the plugin declares nothing. Throws if the file or
// the declaration is malformed.
std::vector<OptionChoice> ReadOptionChoices(const std::filesystem::path& library);

}  // namespace opdock
