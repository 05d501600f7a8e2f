#include "escape.h"

#include <fmt/core.h>

namespace opdock::generator {

std::string Escape(std::string_view text, std::string_view specials) {
  std::string escaped;
  for (const char c : text) {
    if (c == '\n' || c == '\t') {
      escaped += c == '\n' ? "\\n" : "\\t";
    } else if (c < ' ' || c > '~' || c == '\\' || specials.find(c) != std::string_view::npos) {
      // A hexadecimal escape would swallow the digits after it, and "\\" may join two lines.
      escaped += fmt::format("\\{:03o}", static_cast<unsigned char>(c));
    } else {
      escaped += c;
    }
  }
  return escaped;
}

std::string Identifier(const std::string& name) {
  // The first three are the builders' own variables.
  constexpr std::string_view kTaken =
      " scope options results alignas alignof and and_eq asm auto bitand bitor bool break case "
      "catch char char8_t char16_t char32_t class co_await co_return co_yield compl concept const "
      "const_cast consteval constexpr constinit continue decltype default delete do double "
      "dynamic_cast else enum explicit export extern false float for friend goto if inline int "
      "long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected "
      "public register reinterpret_cast requires return short signed sizeof static static_assert "
      "static_cast struct switch template this thread_local throw true try typedef typeid typename "
      "union unsigned using virtual void volatile wchar_t while xor xor_eq ";
  if (name[0] >= '0' && name[0] <= '9') return "x" + name;
  return kTaken.find(" " + name + " ") != std::string_view::npos ? name + "_" : name;
}

}  // namespace opdock::generator
