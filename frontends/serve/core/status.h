// How the server's parts fail: by throwing an Error, which becomes the status of one request.
#pragma once

#include <fmt/core.h>
#include <opdock/error.h>

namespace opdock::serve {

struct Status {
  bool ok() const { return code == Code::kOk; }
  bool operator==(const Status& other) const = default;

  Code code = Code::kOk;
  std::string message;
};

// For a catch block. The message is valid UTF-8 of bounded length, whatever names it quotes.
Status CurrentStatus();

bool IsUtf8(std::string_view text);

[[noreturn]] void ThrowError(Code code, fmt::string_view format, fmt::format_args values);

template <class... Values>
[[noreturn]] void Fail(Code code, fmt::format_string<Values...> format, Values&&... values) {
  ThrowError(code, format, fmt::make_format_args(values...));
}

// Fails with INVALID_ARGUMENT.
template <class... Values>
[[noreturn]] void Refuse(fmt::format_string<Values...> format, Values&&... values) {
  ThrowError(Code::kInvalidArgument, format, fmt::make_format_args(values...));
}

[[noreturn]] inline void FailAsReplyIsTooLarge() {
  Fail(Code::kResourceExhausted, "the reply would exceed 2 GiB; send fewer rows at a time");
}

// The keys of a map, with commas between them.
template <class Map>
std::string JoinKeys(const Map& map) {
  std::string text;
  for (const auto& [key, value] : map) (text += key) += ',';
  if (!text.empty()) text.pop_back();
  return text;
}

}  // namespace opdock::serve
