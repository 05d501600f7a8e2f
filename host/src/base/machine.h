// What this process may use of its machine.
#pragma once

#include <cstddef>

namespace opdock::internal {

// How many threads this process can keep busy, given its affinity mask and its cgroup's quota.
int UsableCpuCount();

// In bytes: its cgroup's limit, or else the machine's memory and swap.
size_t UsableMemory();

}  // namespace opdock::internal
