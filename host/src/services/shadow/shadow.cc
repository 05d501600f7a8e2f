#include "services/shadow/shadow.h"

#include <sstream>
#include <utility>

#include "base/errors.h"

namespace opdock::internal {

void Accumulate(Comparison& total, Comparison more) {
  total.runs += more.runs;
  if (!total.divergence) total.divergence = std::move(more.divergence);
  const auto key = [](const OpComparison& row) {
    return std::tie(row.op, row.active_plugin, row.candidate_plugin);
  };
  for (const OpComparison& row : more.ops) {
    const auto sum = std::ranges::lower_bound(total.ops, key(row), {}, key);
    if (sum == total.ops.end() || key(*sum) != key(row)) {
      total.ops.insert(sum, row);
      continue;
    }
    sum->calls += row.calls;
    sum->largest_difference = std::max(sum->largest_difference, row.largest_difference);
    sum->active_time += row.active_time;
    sum->candidate_time += row.candidate_time;
  }
}

void Shadow::Add(Comparison comparison) {
  const MutexLock lock(mutex_);
  if (comparison.divergence && !total_.divergence) {
    std::string line = Comparison{.divergence = comparison.divergence}.ToString();
    line.pop_back();
    Log(LogLevel::kWarning, fmt::format("shadow of '{}': {}", config_.plugin, line));
  }
  Accumulate(total_, std::move(comparison));
}

Comparison Shadow::Report() const {
  const MutexLock lock(mutex_);
  return total_;
}

void Shadow::LogReport() {
  const MutexLock lock(mutex_);
  if (std::exchange(runs_logged_, total_.runs) == total_.runs) return;
  std::istringstream lines(total_.ToString());
  for (std::string line; std::getline(lines, line);)
    Log(LogLevel::kNotice, fmt::format("shadow of '{}': {}", config_.plugin, line));
}

}  // namespace opdock::internal
