// The processes of a job that trains one model on different data. docs/distributed.md is the
// manual.
#pragma once

#include <opdock/scope.h>

namespace opdock::train {

// If an MPI launcher started this process: `config` with the installed mpi plugin and, unless it
// sets `threads`, with this rank's share of the machine's cores. Otherwise `config` as it is.
Config ForLauncher(Config config = Config::FromEnvironment());

// This process's place in its job. Every rank must build the same collectives, and run them in the
// same order. In a job of one rank they return their inputs, and need no plugin.
class Ranks {
 public:
  Ranks() = default;  // a job of one
  // A job of one if the runtime lacks the mpi plugin.
  explicit Ranks(const Runtime& runtime);

  int rank() const { return rank_; }
  int size() const { return size_; }

  // These two fuse values into buckets of a few megabytes, with one exchange for each.
  std::vector<Output> Mean(const Scope& scope, const std::vector<Output>& values) const;
  std::vector<Output> FromFirst(const Scope& scope, const std::vector<Output>& values) const;
  // The rows of all ranks, of which each may bring any number.
  Output Gather(const Scope& scope, Output rows) const;

 private:
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace opdock::train
