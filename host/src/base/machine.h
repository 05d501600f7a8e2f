// What this process may use of its machine.
#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>

namespace opdock::internal {

// How many threads this process can keep busy, given its affinity mask and its cgroup's quota.
int UsableCpuCount();

// In bytes: its cgroup's limit, or else the machine's memory and swap.
size_t UsableMemory();

// The tightest limits of the process's cgroups, of either version, and of their ancestors.
struct CgroupLimits {
  // `root` is where /proc and /sys are found.
  static CgroupLimits Read(const std::filesystem::path& root = "/");

  int64_t cpus = std::numeric_limits<int>::max();
  size_t bytes = std::numeric_limits<size_t>::max();
};

}  // namespace opdock::internal
