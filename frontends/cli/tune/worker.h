// A model under one config, in a child process, where a plugin may crash or hang.
#pragma once

#include <sys/types.h>

#include "job.h"

namespace opdock::cli {

// Thrown when the time for the whole search is up, which is no worker's fault.
struct OutOfTime {};

struct TimeLimits {
  Seconds patience;       // for each request
  Clock::time_point end;  // of all work
};

struct RuntimeReport {
  int threads = 0;
  std::vector<PluginInfo> plugins;  // with their names, paths and kernels
};

struct Result {
  std::string name;
  Tensor value;
};

// The time that one kind of step takes in a run.
struct StepCost {
  std::string op;  // or several, joined by "+"
  std::string plugin;
  double seconds = 0;
};

// Between requests the child is stopped, so that threads which spin cannot slow down a rival. A
// request throws an Error if the child fails, dies or runs out of patience, and the worker is then
// of no further use. The calling process must have no other threads.
class Worker {
 public:
  // `limits` must outlive the worker. `reference` is for CompareNodes.
  Worker(const Config& config, const Config& reference, const ModelOptions& model,
         const TimeLimits& limits);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // These two come first, in this order.
  RuntimeReport LoadPlugins(LogLevel shown);
  // Returns the results of the first run, and then those of the first run on a program.
  std::vector<Result> LoadAndRun();

  std::vector<StepCost> Trace();
  // Throws if a node's result differs from the one under the reference, on the same inputs.
  void CompareNodes(double tolerance);
  // In seconds: the median time of a run, or for throughput the elapsed time over all runs.
  double Time(Seconds duration, int callers, bool for_throughput);

 private:
  std::vector<std::string> Ask(const std::vector<std::string>& request);
  // Kills the child if it lives, and returns its wait status.
  int Reap();

  const TimeLimits& limits_;
  pid_t child_ = -1;
  int socket_ = -1;
};

}  // namespace opdock::cli
