#include "base/errors.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <numeric>

namespace opdock {

std::string_view NameOf(Code code) {
  static constexpr std::array kNames = {"OK",
                                        "CANCELLED",
                                        "UNKNOWN",
                                        "INVALID_ARGUMENT",
                                        "DEADLINE_EXCEEDED",
                                        "NOT_FOUND",
                                        "ALREADY_EXISTS",
                                        "PERMISSION_DENIED",
                                        "RESOURCE_EXHAUSTED",
                                        "FAILED_PRECONDITION",
                                        "ABORTED",
                                        "OUT_OF_RANGE",
                                        "UNIMPLEMENTED",
                                        "INTERNAL",
                                        "UNAVAILABLE",
                                        "DATA_LOSS",
                                        "UNAUTHENTICATED"};
  const auto index = static_cast<size_t>(code);
  return index < kNames.size() ? kNames[index] : "UNKNOWN";
}

namespace internal {
namespace {

// Stands in when there is no memory for a status. Never freed.
od_status* OutOfMemory() {
  static od_status status{OD_RESOURCE_EXHAUSTED, "out of memory"};
  return &status;
}

// Ignores case.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (strncasecmp(&letter, &b[j - 1], 1) == 0 ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

void Throw(Code code, fmt::string_view format, fmt::format_args args) {
  throw Error(code, fmt::vformat(format, args));
}

Error CurrentError() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {Code::kResourceExhausted, "out of memory"};
  } catch (const std::exception& error) {
    return {Code::kInternal, fmt::format("uncaught exception: {}", error.what())};
  } catch (...) {
    return {Code::kInternal, "uncaught exception of an unknown type"};
  }
}

void RethrowIn(std::string_view context) {
  const Error error = CurrentError();
  Fail(error.code(), "{}: {}", context, error.what());
}

od_status* MakeStatus(od_code code, const char* message) noexcept {
  try {
    const bool is_failure = code > OD_OK && code <= OD_UNAUTHENTICATED;
    return new od_status{is_failure ? code : OD_UNKNOWN, message != nullptr ? message : ""};
  } catch (const std::bad_alloc&) {
    return OutOfMemory();
  }
}

void FreeStatus(od_status* status) noexcept {
  if (status != OutOfMemory()) delete status;
}

od_status* CurrentStatus() noexcept {
  const Error error = CurrentError();
  return MakeStatus(static_cast<od_code>(error.code()), error.what());
}

void ThrowStatus(od_status* status) {
  const auto code = static_cast<Code>(status->code);
  const std::string message = status->message;
  FreeStatus(status);
  throw Error(code, message);
}

std::string Join(std::span<const std::string> parts, std::string_view separator) {
  std::string joined;
  for (const std::string& part : parts) {
    if (&part != parts.data()) joined += separator;
    joined += part;
  }
  return joined;
}

std::string Suggestion(std::string_view word, std::span<const std::string> known) {
  constexpr size_t kLongestName = 100;
  if (word.size() > kLongestName) return "";
  size_t best = std::max<size_t>(2, word.size() / 3) + 1;
  std::string suggestion;
  for (const std::string& candidate : known) {
    if (const size_t distance = EditDistance(word, candidate); distance < best) {
      best = distance;
      suggestion = fmt::format("; did you mean '{}'?", candidate);
    }
  }
  return suggestion;
}

}  // namespace internal
}  // namespace opdock
