// What a Variables shares with its savers, which may outlive it and work on other threads.
#pragma once

#include <opdock/train/variables.h>

#include <mutex>

namespace opdock::train {

struct VariableList {
  std::vector<Variable> Snapshot() const {
    const std::lock_guard lock(mutex);
    return variables;
  }

  mutable std::mutex mutex;  // held to change `variables`, and by savers to read them
  std::vector<Variable> variables;
};

}  // namespace opdock::train
