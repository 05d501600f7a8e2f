// Finds memory that a plugin never gives back: on the heap, in mappings, or on its devices.
//
// Caches fill at first. Those that malloc keeps for each of a driver's threads count as in use, and
// take dozens of sessions to fill. Only a leak makes a gauge rise in every round.

#include <fmt/core.h>
#include <malloc.h>
#include <unistd.h>

#include <fstream>

#include "conform/checks.h"

namespace opdock::conform {
namespace {

constexpr int kRounds = 64;
constexpr int kRepeats = 8;  // in a round

struct Gauge {
  std::function<int64_t()> read;
  int64_t least_rise;   // for each repeat
  std::string finding;  // {} is that rise
};

int64_t HeapInUse() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

int64_t MappedBytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * getpagesize();
}

std::string FindLeak(std::vector<Gauge> gauges, const std::function<void()>& repeat) {
  std::vector<int64_t> rises(gauges.size(), INT64_MAX);  // the smallest so far
  const auto is_rising = [&](size_t i) { return rises[i] >= gauges[i].least_rise; };
  std::vector<int64_t> before(gauges.size());
  for (int round = 0; round < kRounds; ++round) {
    for (size_t i = gauges.size(); i-- > 0;) before[i] = is_rising(i) ? gauges[i].read() : 0;
    for (int i = 0; i < kRepeats; ++i) repeat();
    bool rises_any = false;
    for (size_t i = 0; i < gauges.size(); ++i) {
      if (is_rising(i)) rises[i] = std::min(rises[i], (gauges[i].read() - before[i]) / kRepeats);
      rises_any |= is_rising(i);
    }
    if (!rises_any) return "";
  }
  size_t first = 0;
  while (!is_rising(first)) ++first;
  return fmt::format(fmt::runtime(gauges[first].finding), rises[first]);
}

}  // namespace

Verdict CheckLeaks(Harness& harness, const std::string& op, const Case& test) {
  Trial trial(*harness.tested, test);
  if (const std::string why = Declined(trial, op); !why.empty()) return Verdict::Skipped(why);
  if (const Outcome outcome = trial.Run(test); outcome.error) {
    return {Verdict::Kind::kRefused, outcome.error->what()};
  }
  if (HeapInUse() == 0)
    return Verdict::Skipped("the allocator in use does not tell the heap's size");
  // The heap is read closest to the work, since the other gauges use it.
  std::vector<Gauge> gauges = {{HeapInUse, 16, "it leaks about {} bytes"},
                               {MappedBytes, 16, "it leaks about {} bytes of mappings"}};
  for (const od_device& device : harness.probe.devices()) {
    gauges.push_back({WatermarkOf(harness.probe.host(), device), 1, "it leaks device memory"});
  }
  harness.probe.handling = {.fences = false};
  std::string leak = FindLeak(gauges, [&] { Trial(*harness.tested, test).Run(test); });
  if (!leak.empty()) return Verdict::Failed(leak + " for each session of one run");
  // The state of a stateful op may rightly grow within a session.
  if (op == kClaims) leak = FindLeak(gauges, [&] { trial.Rerun(test); });
  if (!leak.empty()) return Verdict::Failed(leak + " for each run");
  return {Verdict::Kind::kHeld};
}

}  // namespace opdock::conform
