// Where opdock's log lines go. Like standard error, which is the default, this is one per process.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace opdock {

enum class LogLevel : uint8_t {
  kDetail,  // shown only if OPDOCK_VERBOSE is set
  kNotice,  // no problem, but worth a line, such as a swap
  kWarning,
  kError,
  kSilent,
};

// Gets one line at a time, without a newline. Calls never overlap. It must not call into opdock.
using LogSink = std::function<void(LogLevel level, std::string_view line)>;

// An empty sink goes back to standard error.
void SetLogSink(LogSink sink);
// Drops the lines below `least`.
void SetLogLevel(LogLevel least);
void Log(LogLevel level, std::string_view line);

}  // namespace opdock
