#include "base/cpu_count.h"

#include <sched.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>
#include <thread>

namespace opdock::internal {
namespace {

constexpr int64_t kUnlimited = std::numeric_limits<int>::max();

// An unlimited quota is "max" or -1.
int64_t CpusOf(std::istream& quota_file, std::istream& period_file) {
  int64_t quota = 0;
  int64_t period = 0;
  quota_file >> quota;
  period_file >> period;
  return quota > 0 && period > 0 ? (quota + period - 1) / period : kUnlimited;
}

int64_t CgroupLimit() {
  const std::filesystem::path root = "/sys/fs/cgroup";
  std::ifstream v1_quota(root / "cpu/cpu.cfs_quota_us");
  std::ifstream v1_period(root / "cpu/cpu.cfs_period_us");
  int64_t limit = CpusOf(v1_quota, v1_period);

  // In version 2, every ancestor's limit applies too.
  std::ifstream membership("/proc/self/cgroup");
  for (std::string line; std::getline(membership, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::filesystem::path group = line.substr(4);; group = group.parent_path()) {
      std::ifstream file(root / group / "cpu.max");
      limit = std::min(limit, CpusOf(file, file));
      if (!group.has_relative_path()) break;
    }
  }
  return limit;
}

}  // namespace

int UsableCpuCount() {
  cpu_set_t mask;
  const int64_t allowed = sched_getaffinity(0, sizeof mask, &mask) == 0
                              ? CPU_COUNT(&mask)
                              : static_cast<int>(std::thread::hardware_concurrency());
  return static_cast<int>(std::max<int64_t>(1, std::min(allowed, CgroupLimit())));
}

}  // namespace opdock::internal
