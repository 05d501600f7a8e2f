// Models how a SavedModel would run on more cores than this machine has.
//
// Kernels cut their work for the configured number of threads, but here one thread runs and times
// every task. The model then gives each task to the worker that is free first, as the pool does.
// What lies between sets of tasks stays serial. It knows nothing of shared caches or of the
// memory's bandwidth, nor of branches that run side by side.

#include <fmt/core.h>
#include <opdock/model.h>

#include <algorithm>
#include <utility>

#include "io/npy.h"

namespace {

using namespace opdock;
using Micros = std::chrono::duration<double, std::micro>;

constexpr int kRounds = 15;
// The host's work between two nodes, which in a trace is lost in that of tracing.
constexpr double kStepMicros = 0.5;
// To wake the workers for a set of tasks, and to learn that they are done.
constexpr double kHandOverMicros = 2;

// The times of each set of tasks. What a node does outside its tasks is a set of one.
using Timing = std::vector<std::vector<double>>;

class Runner {
 public:
  Runner(const std::filesystem::path& folder, int threads)
      : model_(Runtime({.threads = threads}), folder),
        inputs_{{"x", io::ReadNpy(folder / "x.npy")}} {
    for (int i = 0; i < 4; ++i) Time();
  }

  // Keeps the least time of each part.
  void Time() {
    std::vector<Span> trace;
    trace.reserve(spans_);
    model_.Call("serving_default", inputs_, {.trace = &trace, .traces_tasks = true});
    Timing timing;
    size_t node = 0;
    std::vector<double> tasks;
    for (const Span& span : trace) {
      const double micros = Micros(span.duration).count();
      if (!span.op.empty()) {
        node = timing.size();
        timing.push_back({micros + kStepMicros});
      } else if (span.name == "task") {
        tasks.push_back(micros);
      } else if (span.name == "tasks") {
        timing[node][0] -= micros;
        timing.push_back(std::exchange(tasks, {}));
      }
    }
    // The first runs do more, such as folding.
    if (std::exchange(spans_, trace.size()) != trace.size()) best_ = timing;
    for (size_t i = 0; i < best_.size(); ++i)
      std::ranges::transform(best_[i], timing[i], best_[i].begin(), std::ranges::min);
  }

  double ModelledMicros(int workers) const {
    double total = 0;
    for (const std::vector<double>& tasks : best_) {
      std::vector<double> busy_until(workers);
      for (const double task : tasks) *std::ranges::min_element(busy_until) += task;
      total += std::ranges::max(busy_until);
      if (workers > 1 && tasks.size() > 1) total += kHandOverMicros;
    }
    return total;
  }

 private:
  Model model_;
  std::map<std::string, Tensor> inputs_;
  size_t spans_ = 0;
  Timing best_;
};

void Report(const std::filesystem::path& folder) {
  fmt::print("| {} |", folder.filename().string());
  for (const int workers : {2, 16, 64}) {
    Runner one(folder, 1);
    Runner many(folder, workers);
    for (int round = 0; round < kRounds; ++round) {
      one.Time();
      many.Time();
    }
    fmt::print(" {:.1f} |", one.ModelledMicros(1) / many.ModelledMicros(workers));
  }
  fmt::print("\n");
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) return std::fputs("usage: many-cores FOLDER..., each with an x.npy\n", stderr), 2;
  fmt::print("| modelled speed-up over one core | 2 cores | 16 | 64 |\n|---|---|---|---|\n");
  for (char* folder : std::span(argv, argc).subspan(1)) Report(folder);
} catch (const Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
