// A loaded model, with the run that the command line asks of it.
#pragma once

#include "commands.h"

namespace opdock::cli {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// What to do about an input that the run needs, but that no --feed gives.
enum class Unfed : uint8_t { kRefuse, kSeed };

struct Job {
  Job(const Runtime& runtime, const ModelOptions& options, Unfed unfed);

  std::vector<Tensor> Run(const RunOptions& options = {}) {
    return model.session().Run(feeds, fetches, targets, options);
  }

  Model model;
  std::vector<Feed> feeds;
  std::vector<Output> fetches;
  std::vector<std::string> labels;  // of the fetches
  std::vector<Operation> targets;
};

// Runs the job on `callers` threads, each at least once and until the duration has passed. Returns
// each run's time in microseconds, in ascending order.
std::vector<double> TimeRuns(Job& job, Seconds duration, int callers = 1);

LoadOptions LoadOptionsOf(const ModelOptions& options);
// The names may have "=..." after them.
std::vector<Output> FindOutputs(const Graph& graph, const std::vector<std::string>& names);
std::vector<Operation> FindOperations(const Graph& graph, const std::vector<std::string>& names);
// The computed tensors that nothing reads: for a frozen graph, its outputs.
std::vector<Output> Sinks(const Graph& graph);

// Writes the trace that --profile asks for, and prints the costliest nodes.
void ReportProfile(const ModelOptions& options, std::span<const Span> spans);

}  // namespace opdock::cli
