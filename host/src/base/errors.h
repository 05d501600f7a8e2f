// Raising errors, and carrying them across the ABI.
#pragma once

#include <fmt/core.h>
#include <opdock/error.h>
#include <opdock/log.h>

#include <span>
#include <vector>

struct od_status {
  od_code code;
  std::string message;
};

namespace opdock::internal {

[[noreturn, gnu::cold]] void Throw(Code code, fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn]] void Fail(Code code, fmt::format_string<const Args&...> format, const Args&... args) {
  Throw(code, format, fmt::make_format_args(args...));
}

template <class... Args>
void Require(bool condition, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!condition) Throw(Code::kInvalidArgument, format, fmt::make_format_args(args...));
}

// In a catch block: the exception as an Error, whatever was thrown.
Error CurrentError();
// In a catch block: throws it on as an Error whose message starts with `context`.
[[noreturn]] void RethrowIn(std::string_view context);

od_status* MakeStatus(od_code code, const char* message) noexcept;
void FreeStatus(od_status* status) noexcept;
od_status* CurrentStatus() noexcept;  // in a catch block
[[noreturn, gnu::cold]] void ThrowStatus(od_status* status);

// Throws, and frees, what a plugin returned.
inline void Check(od_status* status) {
  if (status != nullptr) ThrowStatus(status);
}

// The body of a host function: no exception reaches the plugin.
template <class Body>
od_status* Guard(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return CurrentStatus();
  }
}

std::string Join(std::span<const std::string> parts, std::string_view separator = ", ");

// "; did you mean 'x'?" for the closest of `known`, or nothing if none is close.
std::string Suggestion(std::string_view word, std::span<const std::string> known);

}  // namespace opdock::internal
