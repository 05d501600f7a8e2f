// Exceptions end here, as statuses.
#pragma once

#include <fmt/core.h>
#include <opdock/error.h>
#include <tensorflow/c/tf_buffer.h>
#include <tensorflow/c/tf_status.h>

#include <vector>

struct TF_Status {
  opdock::Code code = opdock::Code::kOk;
  std::string message;
  std::vector<std::pair<std::string, std::string>> payloads;
};

namespace opdock::tf {

[[noreturn, gnu::cold]] void Throw(Code code, fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn]] void Fail(Code code, fmt::format_string<const Args&...> format, const Args&... args) {
  Throw(code, format, fmt::make_format_args(args...));
}

template <class... Args>
void Require(bool condition, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!condition) Throw(Code::kInvalidArgument, format, fmt::make_format_args(args...));
}

// In a catch block.
void StoreCurrentError(TF_Status& status);

// Runs `body` and sets the status, whatever it held before. Gives zero or null on failure.
template <class Body>
auto Guard(TF_Status* status, const Body& body) noexcept {
  status->code = Code::kOk;
  status->message.clear();
  status->payloads.clear();
  try {
    return body();
  } catch (...) {
    StoreCurrentError(*status);
    return decltype(body())();  // NOLINT(bugprone-invalid-enum-default-initialization): no dtype
  }
}

// The same for a call that gives -1 on failure.
template <class Body>
auto GuardSize(TF_Status* status, const Body& body) noexcept {
  decltype(body()) size = -1;
  Guard(status, [&] { size = body(); });
  return size;
}

// Like Guard, for a call without a status.
template <class Body>
auto OrZero(const Body& body) noexcept {
  TF_Status ignored;
  return Guard(&ignored, body);
}

inline std::string_view BytesOf(const void* data, size_t length) {
  return {static_cast<const char*>(data), length};
}
inline std::string_view BytesOf(const TF_Buffer* buffer) {
  return buffer != nullptr ? BytesOf(buffer->data, buffer->length) : "";
}

// Both copy the bytes, and add a NUL. Fill throws unless the buffer is empty.
void Fill(TF_Buffer* buffer, std::string_view bytes);
TF_Buffer* NewBuffer(std::string_view bytes);

}  // namespace opdock::tf
