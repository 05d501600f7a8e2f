// Failures within a plugin, and their passage across the ABI.
#pragma once

#include <opdock/plugin.h>

#include <array>
#include <charconv>
#include <new>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace od {

class Error : public std::runtime_error {
 public:
  Error(od_code code, const std::string& message) : std::runtime_error(message), code_(code) {}
  od_code code() const { return code_; }

 private:
  od_code code_;
};

namespace detail {

// Set when the plugin loads. The table is a constant, the same for every runtime.
inline const od_host* host_table = nullptr;

inline void Append(std::string& text, std::string_view part) { text += part; }

template <class T>
  requires std::is_arithmetic_v<T>
void Append(std::string& text, T number) {
  std::array<char, 32> digits{};
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), +number).ptr);
}

inline void Append(std::string& text, std::span<const int64_t> dims) {
  text += '[';
  for (size_t i = 0; i < dims.size(); ++i) {
    if (i > 0) text += ',';
    Append(text, dims[i]);
  }
  text += ']';
}

}  // namespace detail

inline const od_host& Host() { return *detail::host_table; }

// Joins strings, numbers and lists of sizes.
template <class... Parts>
std::string Text(const Parts&... parts) {
  std::string text;
  (detail::Append(text, parts), ...);
  return text;
}

// The host adds the node's name and op to the message.
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Fail(od_code code, const Parts&... message) {
  throw Error(code, Text(message...));
}

// Fails with OD_INVALID_ARGUMENT unless `condition` holds.
template <class... Parts>
void Require(bool condition, const Parts&... message) {
  if (!condition) Fail(OD_INVALID_ARGUMENT, message...);
}

// `is_offered` comes from OD_HAS.
inline void RequireAbi11(bool is_offered, std::string_view what) {
  if (!is_offered) Fail(OD_FAILED_PRECONDITION, what, " needs plugin ABI 1.1; upgrade opdock");
}

// In a kernel's constructor, this leaves the node to the next kernel or plugin. In a claim's call,
// before any output is set, it has the host run the claimed nodes one by one.
template <class... Parts>
[[noreturn]] void Decline(const Parts&... reason) {
  Fail(OD_UNIMPLEMENTED, reason...);
}

namespace detail {

[[noreturn, gnu::cold, gnu::noinline]] inline void Throw(od_status* status) {
  const od_code code = Host().status_code(status);
  const std::string message = Host().status_message(status);
  Host().free_status(status);
  throw Error(code, message);
}

// For use in a catch block.
[[gnu::cold, gnu::noinline]] inline od_status* CurrentStatus() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return Host().make_status(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return Host().make_status(OD_RESOURCE_EXHAUSTED, "out of memory");
  } catch (const std::exception& error) {
    return Host().make_status(OD_INTERNAL, error.what());
  } catch (...) {
    return Host().make_status(OD_INTERNAL, "the plugin threw something that is no std::exception");
  }
}

}  // namespace detail

// Throws the failure that a host function returned, if any.
inline void Check(od_status* status) {
  if (status != nullptr) detail::Throw(status);
}

// Runs `body`, and returns what it throws as a status.
template <class Body>
od_status* Guard(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return detail::CurrentStatus();
  }
}

}  // namespace od
