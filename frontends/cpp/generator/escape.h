// Text from an op's definition, made harmless in generated files.
#pragma once

#include <string>
#include <string_view>

namespace opdock::generator {

// One line of printable ASCII. Other bytes, backslashes and `specials` become the escapes of C.
std::string Escape(std::string_view text, std::string_view specials = "");

// A signature's name as one that C++ and the builders allow: `class` gives `class_`, `2d` `x2d`.
std::string Identifier(const std::string& name);

}  // namespace opdock::generator
