#include "services/shadow/shadow.h"

#include <sstream>
#include <utility>

#include "base/errors.h"
#include "services/replay/candidate.h"

namespace opdock::internal {

Shadow::Shadow(std::shared_ptr<const Generation> active, SharedFile candidate)
    : config_(active->config().shadow.value()),
      active_(std::move(active)),
      candidate_(std::move(candidate)),
      build_id_(ReadBuildId(*candidate_)) {}

Setup Shadow::MakeSetup() const {
  Setup setup = SetupFor(*active_, config_.plugin, config_.path, candidate_);
  setup.tolerance = config_.tolerance;
  return setup;
}

void Shadow::LogDivergence(const Divergence& divergence) const {
  std::string line = Comparison{.divergence = divergence}.ToString();
  line.pop_back();
  Log(LogLevel::kWarning, fmt::format("shadow of '{}': {}", config_.plugin, line));
}

void Shadow::Add(Comparison comparison) {
  const MutexLock lock(mutex_);
  if (comparison.divergence && !total_.divergence) LogDivergence(*comparison.divergence);
  Accumulate(total_, std::move(comparison));
}

void Shadow::End(const Divergence& fate) {
  if (has_ended_.exchange(true)) return;
  const MutexLock lock(mutex_);
  LogDivergence(fate);
  ++total_.runs;
  total_.divergence = fate;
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
