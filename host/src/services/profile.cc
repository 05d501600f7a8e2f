#include "services/profile.h"

#include <opdock/profile.h>

#include <sstream>

#include "base/errors.h"

namespace opdock::internal {

void Profile::Add(const std::filesystem::path& file, std::vector<Span> spans) {
  constexpr size_t kMostSpans = 200'000;
  const MutexLock lock(mutex_);
  file_ = file;
  std::ranges::move(spans, std::back_inserter(spans_));
  is_full_ = spans_.size() >= kMostSpans;
  if (is_full_) WriteLocked();  // a server may never close its session
}

void Profile::Write() noexcept {
  const MutexLock lock(mutex_);
  WriteLocked();
}

void Profile::WriteLocked() noexcept {
  if (spans_.size() == spans_written_) return;
  spans_written_ = spans_.size();
  try {
    WriteTrace(spans_, file_);
    Log(LogLevel::kNotice, fmt::format("profile written to {}", file_.string()));
    std::istringstream table(CostliestNodes(spans_));
    for (std::string line; std::getline(table, line);) Log(LogLevel::kNotice, line);
  } catch (...) {
    FreeStatus(Guard([] { Log(LogLevel::kError, CurrentError().what()); }));
  }
}

}  // namespace opdock::internal
