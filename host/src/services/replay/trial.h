// Trying new builds on recent runs in a child process, before they may enter the program.
#pragma once

#include "services/replay/candidate.h"
#include "services/replay/recent_runs.h"

namespace opdock::internal {

// Logs a pass, and throws to refuse. The caller must hold no lock, since this may take as long as a
// hang does.
void RunTrial(Setup setup, const std::shared_ptr<const Generation>& active, RecentRuns& recent_runs,
              const std::stop_token& stop);

}  // namespace opdock::internal
