// Writing a config as TOML.
#pragma once

#include <opdock/config.h>

namespace opdock::cli {

// For a file in `folder`. Paths below it are written relative to it, so that they can move along
// with the file. All others, and all for an empty `folder`, are absolute.
std::string ConfigText(const Config& config, const std::filesystem::path& folder = {});

// Such as `engine = "simd"`.
std::string OptionText(const std::string& option, const AttrValue& value);

// Lines of comment, in which no byte of `text` can end the comment or make the file invalid.
std::string CommentText(std::string_view text);

}  // namespace opdock::cli
