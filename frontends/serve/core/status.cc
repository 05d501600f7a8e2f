#include "serve/core/status.h"

#include <unistr.h>

namespace opdock::serve {
namespace {

// gRPC sends the message in a header, and clients refuse large ones.
constexpr size_t kLongestMessage = 1024;

std::string AsText(std::string_view message) {
  std::string text(message.substr(0, kLongestMessage));
  auto* const bytes = reinterpret_cast<uint8_t*>(text.data());
  size_t checked = 0;
  while (const uint8_t* invalid = u8_check(bytes + checked, text.size() - checked)) {
    checked = invalid - bytes;
    text[checked] = '?';
  }
  if (message.size() > kLongestMessage) text += "...TRUNCATED";
  return text;
}

}  // namespace

Status CurrentStatus() {
  try {
    throw;
  } catch (const Error& error) {
    return {error.code(), AsText(error.what())};
  } catch (const std::bad_alloc&) {
    return {Code::kResourceExhausted, "the server is out of memory"};
  } catch (const std::exception& error) {
    return {Code::kInternal, AsText(error.what())};
  }
}

bool IsUtf8(std::string_view text) {
  return u8_check(reinterpret_cast<const uint8_t*>(text.data()), text.size()) == nullptr;
}

void ThrowError(Code code, fmt::string_view format, fmt::format_args values) {
  throw Error(code, fmt::vformat(format, values));
}

}  // namespace opdock::serve
