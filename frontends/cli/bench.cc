// `opdock bench`.

#include <fmt/core.h>

#include <future>
#include <numeric>

#include "job.h"

namespace opdock::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// Each run's time in microseconds. There is at least one run.
std::vector<double> RunFor(Job& job, Seconds duration) {
  std::vector<double> latencies;
  const Clock::time_point start = Clock::now();
  for (Clock::time_point before = start; latencies.empty() || before - start < duration;) {
    job.Run();
    const Clock::time_point after = Clock::now();
    latencies.push_back(Seconds(after - before).count() * 1e6);
    before = after;
  }
  return latencies;
}

}  // namespace

int Bench(const Runtime& runtime, const ModelOptions& options) {
  constexpr int kProfiledRuns = 20;
  const Clock::time_point launch = Clock::now();
  Job job(runtime, options, Unfed::kSeed);
  const Seconds loading = Clock::now() - launch;
  const double first = RunFor(job, {})[0];
  RunFor(job, Seconds(options.seconds / 10));

  const Clock::time_point start = Clock::now();
  std::vector<std::future<std::vector<double>>> others;
  for (int i = 1; i < options.callers; ++i)
    others.push_back(
        std::async(std::launch::async, RunFor, std::ref(job), Seconds(options.seconds)));
  std::vector<double> latencies = RunFor(job, Seconds(options.seconds));
  for (auto& other : others) std::ranges::copy(other.get(), std::back_inserter(latencies));
  const Seconds elapsed = Clock::now() - start;

  std::ranges::sort(latencies);
  const auto percentile = [&](size_t percent) {
    return latencies[(latencies.size() - 1) * percent / 100];
  };
  const auto runs = static_cast<double>(latencies.size());
  fmt::print("load        {:.1f} ms, then {:.1f} ms for the first run\n", loading.count() * 1e3,
             first / 1e3);
  fmt::print("latency us  p50 {:.1f}  p90 {:.1f}  p99 {:.1f}  max {:.1f}  mean {:.1f}\n",
             percentile(50), percentile(90), percentile(99), percentile(100),
             std::reduce(latencies.begin(), latencies.end()) / runs);
  fmt::print("throughput  {:.1f} runs/s ({} runs from {} callers, on {} threads)\n",
             runs / elapsed.count(), latencies.size(), options.callers, runtime.threads());

  // Apart from the timed runs, which tracing would slow down.
  std::vector<Span> spans;
  for (int i = 0; i < kProfiledRuns && !options.profile.empty(); ++i) job.Run({.trace = &spans});
  ReportProfile(options, spans);
  return 0;
}

}  // namespace opdock::cli
