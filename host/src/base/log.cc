#include <opdock/escape.h>
#include <opdock/log.h>

#include <atomic>
#include <cstdlib>
#include <mutex>

#include "base/errors.h"

namespace opdock {
namespace {

struct Logger {
  std::atomic<LogLevel> least =
      std::getenv("OPDOCK_VERBOSE") != nullptr ? LogLevel::kDetail : LogLevel::kNotice;
  std::mutex mutex;
  LogSink sink;
};

// Never destroyed: a runtime may log while the process exits.
Logger& TheLogger() {
  static auto* const kLogger = new Logger;
  return *kLogger;
}

}  // namespace

void SetLogSink(LogSink sink) {
  const std::lock_guard lock(TheLogger().mutex);
  TheLogger().sink = std::move(sink);
}

void SetLogLevel(LogLevel least) { TheLogger().least = least; }

void Log(LogLevel level, std::string_view line) {
  Logger& logger = TheLogger();
  if (level < logger.least) return;
  const std::string text = EscapeControls(line);
  const std::lock_guard lock(logger.mutex);
  if (logger.sink) return logger.sink(level, text);
  const char* label = level == LogLevel::kError     ? "error: "
                      : level == LogLevel::kWarning ? "warning: "
                                                    : "";
  std::fputs(fmt::format("opdock: {}{}\n", label, text).c_str(), stderr);
}

}  // namespace opdock
