// Lets a test see and fail the file operations of the real plugin and saver. The test program
// defines the C library's functions itself, so nothing is built into what ships.
#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

namespace opdock::testing {

struct FileOperation {
  std::string_view name;  // such as "rename"
  std::filesystem::path path;
};

// What a hook returns to let an operation succeed, or to let a write take only half of its bytes.
// Any other result is the errno to fail with.
inline constexpr int kProceed = 0;
inline constexpr int kShortWrite = -1;

// While it lives, `hook` is called before each operation under `folder`, and flushes there are
// skipped. The hook's own operations pass unseen. Only one thread may use files meanwhile.
class FileHook {
 public:
  FileHook(const std::filesystem::path& folder, std::function<int(const FileOperation&)> hook);
  FileHook(const FileHook&) = delete;
  FileHook& operator=(const FileHook&) = delete;
  ~FileHook();
};

}  // namespace opdock::testing
