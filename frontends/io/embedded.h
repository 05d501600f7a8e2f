// Files of the source tree that the build puts into the program; see embed.cmake.
#pragma once

#include <span>
#include <string_view>

namespace opdock::io {

struct EmbeddedFile {
  std::string_view name;  // relative to the embedded folder
  std::string_view text;
};

std::span<const EmbeddedFile> RecipeFiles();
std::span<const EmbeddedFile> TemplateFiles();

}  // namespace opdock::io
