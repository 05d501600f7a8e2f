#include "drivers/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace portable {
namespace {

constexpr size_t kLargestFile = size_t{4} << 30U;
constexpr size_t kBlock = size_t{16} << 20U;  // what is read between checks for cancelling

// Opening never blocks, as it would on a pipe whose other end is closed.
class File {
 public:
  File(const od::Call& call, const std::string& path, od::Access access)
      : path_(path), writes_(access == od::Access::kWrite) {
    const int mode = writes_ ? O_WRONLY | O_CREAT | O_TRUNC : O_RDONLY;
    descriptor_ = call.OpenFile(path, mode | O_NONBLOCK | O_NOCTTY);
    if (descriptor_ >= 0) return;
    if (errno == ENXIO) FailAsIrregular(false);
    FailWithErrno();
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { close(descriptor_); }

  // Fails unless the file is regular. Devices may be written to, and /dev/null is an empty file.
  size_t CheckedSize() const {
    struct stat status{};
    if (fstat(descriptor_, &status) != 0) FailWithErrno();
    if (!S_ISREG(status.st_mode) && !((writes_ || path_ == "/dev/null") && S_ISCHR(status.st_mode)))
      FailAsIrregular(S_ISDIR(status.st_mode));
    return status.st_size;
  }
  void RequireWithinLimit(size_t size) const {
    if (size > kLargestFile)
      Fail(OD_RESOURCE_EXHAUSTED, "it is larger than the limit of 4 GiB; split it");
  }

  // Gives 0 only at the end.
  size_t Read(std::span<char> room) const {
    const ssize_t count = TEMP_FAILURE_RETRY(read(descriptor_, room.data(), room.size()));
    if (count < 0) FailWithErrno();
    return count;
  }
  void Write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = TEMP_FAILURE_RETRY(write(descriptor_, bytes.data(), bytes.size()));
      if (count <= 0) FailWithErrno();
      bytes.remove_prefix(count);
    }
  }

 private:
  [[noreturn]] void Fail(od_code code, std::string_view problem) const {
    od::Fail(code, "cannot ", writes_ ? "write" : "read", " '", path_, "': ", problem);
  }
  [[noreturn]] void FailAsIrregular(bool is_folder) const {
    Fail(OD_FAILED_PRECONDITION, is_folder ? "it is a folder; name a file"
                                           : "it is a pipe, socket or device; name a regular file");
  }
  [[noreturn]] void FailWithErrno() const {
    const int error = errno;
    od_code code = OD_FAILED_PRECONDITION;
    if (error == ENOENT) code = OD_NOT_FOUND;
    if (error == EACCES) code = OD_PERMISSION_DENIED;
    if (error == ENOSPC) code = OD_RESOURCE_EXHAUSTED;
    Fail(code, std::generic_category().message(error));
  }

  std::string_view path_;
  bool writes_;
  int descriptor_;
};

// A folder that cannot be made shows when the file in it is opened.
void MakeFolderIfMissing(const od::Call& call, const std::string& path) {
  if (access(path.c_str(), F_OK) == 0) return;
  const int parent = call.OpenFolderOf(path);
  if (parent < 0) return;
  mkdirat(parent, path.substr(path.rfind('/') + 1).c_str(), ACCESSPERMS);
  close(parent);
}

}  // namespace

std::string PathArgument(od::In<od::String> path, std::string_view what) {
  const std::string_view text = path.Scalar(what);
  od::Require(!text.empty() && text.find('\0') == std::string_view::npos, what,
              " must name a file");
  return std::string(text);
}

std::string_view ReadFile(od::Call& call, const std::string& path) {
  const File file(call, path, od::Access::kRead);
  const size_t expected = file.CheckedSize();
  file.RequireWithinLimit(expected);
  std::span<char> room = call.Scratch<char>(expected + 1);
  size_t size = 0;
  while (const size_t count = file.Read(room.subspan(size, std::min(room.size() - size, kBlock)))) {
    size += count;
    file.RequireWithinLimit(size);
    call.CheckCancelled();
    if (size < room.size()) continue;
    // The file is growing, or does not know its size, as those in /proc.
    const std::span<char> larger = call.Scratch<char>(2 * size);
    std::ranges::copy(room, larger.begin());
    room = larger;
  }
  return {room.data(), size};
}

void WriteFile(od::Call& call, const std::string& path, std::string_view content) {
  call.CheckFileAccess(path, od::Access::kWrite);
  for (size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    MakeFolderIfMissing(call, path.substr(0, end));
  }
  const File file(call, path, od::Access::kWrite);
  file.CheckedSize();
  file.Write(content);
}

std::span<const std::string_view> ReadLines(od::Call& call, const std::string& path,
                                            int64_t limit) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string_view text = ReadFile(call, path);
  od::Require(!text.starts_with("\xFF\xFE") && !text.starts_with("\xFE\xFF"), "line 1 of '", path,
              "' starts with the mark of UTF-16; save the file as UTF-8");
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  od::Require(
      text.find('\n') != std::string_view::npos || text.find('\r') >= text.find_last_not_of('\r'),
      "line 1 of '", path, "' ends in a lone CR; save the file with LF or CRLF");
  const size_t last = text.find_last_not_of("\r\n");
  text = text.substr(0, last == std::string_view::npos ? 0 : text.find('\n', last));

  const int64_t count = text.empty() ? 0 : std::ranges::count(text, '\n') + 1;
  const std::span lines =
      call.Scratch<std::string_view>(limit < 0 ? count : std::min(count, limit));
  for (size_t i = 0; i < lines.size(); ++i) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    od::Require(!line.empty(), "line ", i + 1, " of '", path,
                "' is blank; delete it, or put a token there to keep the later lines' numbers");
    lines[i] = line;
  }
  return lines;
}

}  // namespace portable
