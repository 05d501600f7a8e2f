#include <fmt/core.h>
#include <opdock/escape.h>

namespace opdock {

std::string EscapeControls(std::string_view text) {
  const auto byte = [&](size_t at) { return at < text.size() ? text[at] & 0xff : 0; };
  std::string escaped;
  for (size_t at = 0; at < text.size(); ++at) {
    if (byte(at) == 0xc2 && byte(at + 1) >= 0x80 && byte(at + 1) < 0xa0) {
      escaped += fmt::format("\\xc2\\x{:02x}", byte(++at));
    } else if (byte(at) < ' ' || byte(at) == 0x7f) {
      escaped += fmt::format("\\x{:02x}", byte(at));
    } else {
      escaped += text[at];
    }
  }
  return escaped;
}

}  // namespace opdock
