#include "draft.h"

#include <isa-l/crc64.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <csignal>
#include <ctime>
#include <fstream>
#include <random>

namespace checkpoint {
namespace {

constexpr std::string_view kDraftSuffix = ".draft";
// Far longer than a stalled save, and than clocks differ between machines.
constexpr time_t kSecondsUntilDead = time_t{24} * 60 * 60;

std::string HashOf(const std::string& text) {
  return Hex(crc64_ecma_refl(0, reinterpret_cast<const unsigned char*>(text.data()), text.size()));
}

// Empty if the file cannot be read.
std::string FirstLineOf(const char* path) {
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  return line;
}

// How the names of this machine's drafts start.
std::string HostStem() {
  static const std::string kMachineId = FirstLineOf("/etc/machine-id");
  utsname system{};
  uname(&system);
  return od::Text(kTemporaryMark, HashOf(kMachineId + system.nodename), "-");
}

// How the names start of the drafts whose locks this process sees.
std::string MountStem(const std::string& folder) {
  static const std::string kBootId = FirstLineOf("/proc/sys/kernel/random/boot_id");
  struct stat status{};
  stat(folder.c_str(), &status);
  return od::Text(HostStem(), HashOf(kBootId + Hex(status.st_dev)), "-");
}

// For file systems that grant every lock. `digits` starts with the number of a process.
bool IsOtherLiveProcess(std::string_view digits) {
  pid_t process = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), process);
  if (process <= 0 || process == getpid()) return false;
  return kill(process, 0) == 0 || errno == EPERM;
}

time_t SecondsSinceChange(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return 0;
  // A merge's draft is a new link to a file that may have been written long ago.
  const time_t changed = status.st_nlink > 1 ? status.st_ctime : status.st_mtime;
  return std::time(nullptr) - changed;
}

bool WasBeforeBoot(time_t seconds_ago) {
  struct sysinfo system{};
  return sysinfo(&system) == 0 && seconds_ago > system.uptime;
}

}  // namespace

std::string Hex(uint64_t number) {
  std::string digits(16, '0');
  for (auto digit = digits.rbegin(); number != 0; number >>= 4U) {
    *digit++ = "0123456789abcdef"[number & 15U];
  }
  return digits;
}

std::string DraftPath(const std::string& folder) {
  std::random_device entropy;
  const uint64_t random = std::uniform_int_distribution<uint64_t>()(entropy);
  return od::Text(folder, "/", MountStem(folder), getpid(), "-", Hex(random), kDraftSuffix);
}

bool IsDraftName(std::string_view name) {
  return name.starts_with(kTemporaryMark) && name.ends_with(kDraftSuffix);
}

bool IsDeadDraft(const od::Call& call, const std::string& folder, const std::string& name) {
  const std::string path = od::Text(folder, "/", name);
  if (!fs::IsAbandoned(call, path)) return false;
  const time_t idle_seconds = SecondsSinceChange(path);
  if (idle_seconds > kSecondsUntilDead) return true;
  if (const std::string stem = MountStem(folder); name.starts_with(stem)) {
    return !IsOtherLiveProcess(std::string_view(name).substr(stem.size()));
  }
  return name.starts_with(HostStem()) && WasBeforeBoot(idle_seconds);
}

}  // namespace checkpoint
