// Limits of cgroups, read from the files of a made-up machine.

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <map>

#include "base/machine.h"

namespace opdock::testing {
namespace {

internal::CgroupLimits LimitsOf(const std::map<std::string, std::string>& files) {
  const std::filesystem::path root = ::testing::TempDir() + "cgroups-" + std::to_string(getpid());
  for (const auto& [name, content] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << content;
  }
  const internal::CgroupLimits limits = internal::CgroupLimits::Read(root);
  std::filesystem::remove_all(root);
  return limits;
}

TEST(Cgroups, OfVersion1CountTheProcesssOwnGroupAndItsAncestors) {
  const auto limits = LimitsOf({
      {"proc/self/cgroup", "7:cpuset:/\n4:memory:/jobs/a\n3:cpu,cpuacct:/jobs/b\n0::/\n"},
      {"proc/self/mountinfo",
       "30 25 0:26 / /groups/set rw shared:9 - cgroup cgroup rw,cpuset\n"
       "31 25 0:27 / /groups/time rw shared:10 - cgroup cgroup rw,cpu,cpuacct\n"
       "32 25 0:28 / /groups/memory rw - cgroup cgroup rw,memory\n"},
      {"groups/time/cpu.cfs_quota_us", "-1\n"},
      {"groups/time/cpu.cfs_period_us", "100000\n"},
      {"groups/time/jobs/b/cpu.cfs_quota_us", "250000\n"},
      {"groups/time/jobs/b/cpu.cfs_period_us", "100000\n"},
      {"groups/memory/jobs/memory.limit_in_bytes", "4096\n"},
      {"groups/memory/jobs/a/memory.limit_in_bytes", "9223372036854771712\n"},
      {"groups/memory/jobs/b/memory.limit_in_bytes", "1\n"},
  });
  EXPECT_EQ(limits.cpus, 3);
  EXPECT_EQ(limits.bytes, 4096);
}

TEST(Cgroups, InAContainerStartAtWhatIsMounted) {
  const auto limits = LimitsOf({
      {"proc/self/cgroup", "4:memory:/docker/abc/worker\n"},
      {"proc/self/mountinfo",
       "32 25 0:28 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"},
      {"sys/fs/cgroup/memory/memory.limit_in_bytes", "8192\n"},
      {"sys/fs/cgroup/memory/worker/memory.limit_in_bytes", "2048\n"},
  });
  EXPECT_EQ(limits.bytes, 2048);
}

TEST(Cgroups, OfVersion2) {
  const auto limits = LimitsOf({
      {"proc/self/cgroup", "0::/a/b\n"},
      {"proc/self/mountinfo", "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"},
      {"sys/fs/cgroup/a/cpu.max", "50000 100000\n"},
      {"sys/fs/cgroup/a/memory.max", "max\n"},
      {"sys/fs/cgroup/a/b/cpu.max", "max 100000\n"},
      {"sys/fs/cgroup/a/b/memory.max", "1024\n"},
  });
  EXPECT_EQ(limits.cpus, 1);
  EXPECT_EQ(limits.bytes, 1024);
}

}  // namespace
}  // namespace opdock::testing
