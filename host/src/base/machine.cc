#include "base/machine.h"

#include <sched.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>
#include <thread>
#include <vector>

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

constexpr const char* kCgroupRoot = "/sys/fs/cgroup/";

// The folders of the process's version 2 cgroup and of its ancestors, whose limits all apply.
std::vector<std::filesystem::path> Cgroups() {
  std::vector<std::filesystem::path> folders;
  std::ifstream membership("/proc/self/cgroup");
  for (std::string line; std::getline(membership, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::filesystem::path group = line.substr(4);; group = group.parent_path()) {
      folders.push_back(kCgroupRoot / group);
      if (!group.has_relative_path()) break;
    }
  }
  return folders;
}

int64_t CgroupLimit() {
  const std::filesystem::path version_1 = std::filesystem::path(kCgroupRoot) / "cpu";
  std::ifstream quota(version_1 / "cpu.cfs_quota_us");
  std::ifstream period(version_1 / "cpu.cfs_period_us");
  int64_t limit = CpusOf(quota, period);
  for (const std::filesystem::path& group : Cgroups()) {
    std::ifstream file(group / "cpu.max");
    limit = std::min(limit, CpusOf(file, file));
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

size_t UsableMemory() {
  struct sysinfo machine{};
  sysinfo(&machine);
  size_t limit = (machine.totalram + machine.totalswap) * machine.mem_unit;
  const auto lower_to = [&](const std::filesystem::path& file) {
    if (size_t bytes = 0; std::ifstream(file) >> bytes) limit = std::min(limit, bytes);
  };
  lower_to(std::filesystem::path(kCgroupRoot) / "memory/memory.limit_in_bytes");
  for (const std::filesystem::path& group : Cgroups()) lower_to(group / "memory.max");
  return limit;
}

}  // namespace opdock::internal
