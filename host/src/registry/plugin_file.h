// A plugin's library as a file: what can be learnt before loading it, and private copies.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace opdock::internal {

// Changes whenever the file does, or a link that leads to it. All zeros if there is no file.
using FileStamp = std::array<int64_t, 5>;
FileStamp StampOf(const std::filesystem::path& path);

// Throws if loading the file would end the process: it is cut short, or needs a sanitizer that the
// process lacks.
void RequireLoadable(const std::filesystem::path& path);

// The linker's build id in hex or, for a file without one, a hash of its bytes.
std::string ReadBuildId(const std::filesystem::path& path);

// The names of the libraries that it links. None if the file cannot be read.
std::vector<std::string> ReadNeededLibraries(const std::filesystem::path& path);

// A file that exists for as long as anyone holds its path.
using SharedFile = std::shared_ptr<const std::filesystem::path>;

// A copy under a name never used before, so that the system loader cannot hand back an old build,
// and no later write to the original reaches mapped code. It lies beside the original if it can,
// which keeps $ORIGIN, and exists as long as this object, so that gdb and perf find it.
class PrivateCopy {
 public:
  explicit PrivateCopy(const std::filesystem::path& original);
  PrivateCopy(const PrivateCopy&) = delete;
  PrivateCopy& operator=(const PrivateCopy&) = delete;
  ~PrivateCopy();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace opdock::internal
