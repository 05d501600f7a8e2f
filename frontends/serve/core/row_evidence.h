#pragma once

#include <opdock/graph.h>

#include <algorithm>
#include <mutex>

namespace opdock::serve {

// Whether a signature's outputs have been seen to have one row for each row of its inputs.
//
// Static shapes often leave that open. One run does not settle it either: an output may always
// have three rows, and the batch three by chance. So a batch is trusted only after a run of
// another size has matched too. Thread-safe.
class RowEvidence {
 public:
  bool Supports(std::span<const Output> outputs, int64_t rows) const {
    const std::lock_guard lock(mutex_);
    return std::ranges::all_of(outputs, [&](Output output) {
      const auto found = std::ranges::find(matches_, output, &Match::output);
      return found != matches_.end() && found->rows != rows;
    });
  }

  void AddMatch(std::span<const Output> outputs, int64_t rows) {
    const std::lock_guard lock(mutex_);
    for (const Output output : outputs) {
      const auto found = std::ranges::find(matches_, output, &Match::output);
      if (found == matches_.end()) {
        matches_.push_back({output, rows});
      } else if (found->rows != rows) {
        found->rows = kSeveralSizes;
      }
    }
  }

 private:
  static constexpr int64_t kSeveralSizes = -1;

  struct Match {
    Output output;
    int64_t rows;
  };

  mutable std::mutex mutex_;
  std::vector<Match> matches_;  // guarded by `mutex_`
};

}  // namespace opdock::serve
