#pragma once

namespace opdock::internal {

// How many threads this process can keep busy, given its affinity mask and its cgroup's quota.
int UsableCpuCount();

}  // namespace opdock::internal
