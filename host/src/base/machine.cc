#include "base/machine.h"

#include <sched.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

namespace opdock::internal {
namespace {

namespace fs = std::filesystem;

// A hierarchy of version 1 is named by one of its controllers, and that of version 2 by none.
constexpr std::string_view kVersion2;

bool Lists(const std::string& comma_separated, std::string_view word) {
  return ("," + comma_separated + ",").find("," + std::string(word) + ",") != std::string::npos;
}

struct Mount {
  fs::path group;  // that the folder shows: in a container, often the container's own
  fs::path folder;
};

// A line of mountinfo is: id, parent, device, root, mount point, options, "-", type, source, and
// the file system's options, among which version 1 has its controllers.
Mount FindMount(const fs::path& root, std::string_view controller) {
  Mount found{"/", fs::path("/sys/fs/cgroup") / controller};
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    std::istringstream fields(line);
    std::string skipped;
    std::string group;
    std::string folder;
    fields >> skipped >> skipped >> skipped >> group >> folder;
    while (fields >> skipped && skipped != "-") continue;
    std::string type;
    std::string options;
    fields >> type >> skipped >> options;
    const bool matches = controller == kVersion2 ? type == "cgroup2"
                                                 : type == "cgroup" && Lists(options, controller);
    if (matches) found = {group, folder};
  }
  return found;
}

// The folders of the process's group and of its ancestors. A line of /proc/self/cgroup is
// id:controllers:group.
std::vector<fs::path> GroupFolders(const fs::path& root, std::string_view controller) {
  std::vector<fs::path> folders;
  std::ifstream membership(root / "proc/self/cgroup");
  std::string controllers;
  std::string group;
  for (std::string id; std::getline(membership, id, ':') &&
                       std::getline(membership, controllers, ':') &&
                       std::getline(membership, group);) {
    if (!Lists(controllers, controller)) continue;
    const Mount mount = FindMount(root, controller);
    folders = {root / mount.folder.relative_path()};
    for (const fs::path& name : fs::path(group).lexically_relative(mount.group)) {
      if (name == "..") break;  // the group lies outside what is mounted
      folders.push_back(folders.back() / name);
    }
  }
  return folders;
}

}  // namespace

// No limit is written "max" or -1.
CgroupLimits CgroupLimits::Read(const fs::path& root) {
  CgroupLimits limits;
  const auto lower_cpus = [&](std::istream& quota_file, std::istream& period_file) {
    int64_t quota = 0;
    int64_t period = 0;
    quota_file >> quota;
    period_file >> period;
    if (quota > 0 && period > 0) limits.cpus = std::min(limits.cpus, (quota + period - 1) / period);
  };
  const auto lower_bytes = [&](const fs::path& file) {
    if (size_t bytes = 0; std::ifstream(file) >> bytes)
      limits.bytes = std::min(limits.bytes, bytes);
  };
  for (const fs::path& folder : GroupFolders(root, kVersion2)) {
    std::ifstream quota_and_period(folder / "cpu.max");
    lower_cpus(quota_and_period, quota_and_period);
    lower_bytes(folder / "memory.max");
  }
  for (const fs::path& folder : GroupFolders(root, "cpu")) {
    std::ifstream quota(folder / "cpu.cfs_quota_us");
    std::ifstream period(folder / "cpu.cfs_period_us");
    lower_cpus(quota, period);
  }
  for (const fs::path& folder : GroupFolders(root, "memory")) {
    lower_bytes(folder / "memory.limit_in_bytes");
  }
  return limits;
}

int UsableCpuCount() {
  cpu_set_t mask;
  int64_t allowed = std::thread::hardware_concurrency();
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) allowed = CPU_COUNT(&mask);
  return static_cast<int>(std::max<int64_t>(1, std::min(allowed, CgroupLimits::Read().cpus)));
}

size_t UsableMemory() {
  struct sysinfo machine{};
  sysinfo(&machine);
  const size_t installed = (machine.totalram + machine.totalswap) * machine.mem_unit;
  return std::min(installed, CgroupLimits::Read().bytes);
}

}  // namespace opdock::internal
