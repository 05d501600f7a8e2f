// Running jobs and answering their calls, alone or as a batch. Nothing here throws.
#pragma once

#include "serve/core/servable.h"

namespace opdock::serve {

struct Task {
  std::shared_ptr<Call> call;
  Job job;
  int64_t rows = 0;  // that each of its feeds has, if it is batched
};

// Returns how long it took to make a good reply, or the longest duration if there was none.
Clock::duration RunAlone(const Task& task);

// The tasks have one signature and the same fetches, and their feeds can be joined. Each call gets
// its own rows or its own error.
void RunBatch(std::span<const Task> tasks);

}  // namespace opdock::serve
