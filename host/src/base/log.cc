#include <opdock/escape.h>
#include <opdock/log.h>

#include <atomic>
#include <cstdlib>

#include "base/errors.h"
#include "base/mutex.h"

namespace opdock {
namespace {

struct Logger {
  std::atomic<LogLevel> least =
      std::getenv("OPDOCK_VERBOSE") != nullptr ? LogLevel::kDetail : LogLevel::kNotice;
  internal::Mutex mutex;
  LogSink sink OPDOCK_GUARDED_BY(mutex);
};

// Never destroyed: a runtime may log while the process exits.
Logger& TheLogger() {
  static auto* const kLogger = new Logger;
  return *kLogger;
}

}  // namespace

void SetLogSink(LogSink sink) {
  Logger& logger = TheLogger();
  const internal::MutexLock lock(logger.mutex);
  logger.sink = std::move(sink);
}

void SetLogLevel(LogLevel least) { TheLogger().least = least; }

void Log(LogLevel level, std::string_view line) {
  Logger& logger = TheLogger();
  if (level < logger.least) return;
  const std::string text = EscapeControls(line);
  const internal::MutexLock lock(logger.mutex);
  if (logger.sink) return logger.sink(level, text);
  const char* label = "";
  if (level == LogLevel::kWarning) label = "warning: ";
  if (level == LogLevel::kError) label = "error: ";
  std::fputs(fmt::format("opdock: {}{}\n", label, text).c_str(), stderr);
}

}  // namespace opdock
