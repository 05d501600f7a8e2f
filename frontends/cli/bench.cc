// `opdock bench`.

#include <fmt/core.h>

#include <numeric>

#include "job.h"

namespace opdock::cli {

int Bench(const Runtime& runtime, const ModelOptions& options) {
  constexpr int kProfiledRuns = 20;
  const Clock::time_point launch = Clock::now();
  Job job(runtime, options, Unfed::kSeed);
  const Seconds loading = Clock::now() - launch;
  const double first = TimeRuns(job, {})[0];
  TimeRuns(job, Seconds(options.seconds / 10));

  const Clock::time_point start = Clock::now();
  const std::vector<double> latencies = TimeRuns(job, Seconds(options.seconds), options.callers);
  const Seconds elapsed = Clock::now() - start;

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
