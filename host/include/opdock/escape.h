// For programs that print names from a model, or messages that quote them.
#pragma once

#include <string>
#include <string_view>

namespace opdock {

// Writes control characters, those of UTF-8 too, as \xNN, so that the text cannot steer a terminal.
std::string EscapeControls(std::string_view text);

}  // namespace opdock
