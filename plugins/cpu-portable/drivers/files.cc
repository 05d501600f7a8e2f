#include "drivers/files.h"

#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

namespace portable {
namespace {

using File = std::unique_ptr<FILE, int (*)(FILE*)>;

[[noreturn]] void FailTo(std::string_view verb, const std::string& path, int error) {
  const od_code code = error == ENOENT   ? OD_NOT_FOUND
                       : error == EACCES ? OD_PERMISSION_DENIED
                       : error == ENOSPC ? OD_RESOURCE_EXHAUSTED
                                         : OD_FAILED_PRECONDITION;
  od::Fail(code, "cannot ", verb, " '", path, "': ", std::generic_category().message(error));
}

}  // namespace

std::string PathArgument(od::In<od::String> path, std::string_view what) {
  const std::string_view text = path.Scalar(what);
  od::Require(!text.empty() && text.find('\0') == std::string_view::npos, what,
              " must name a file");
  return std::string(text);
}

std::string ReadFile(od::Call& call, const std::string& path) {
  call.CheckFileAccess(path, od::Access::kRead);
  const File file(std::fopen(path.c_str(), "rb"), &std::fclose);
  if (file == nullptr) FailTo("read", path, errno);
  std::string content;
  std::array<char, 1 << 14> block{};
  for (size_t count = block.size(); count == block.size();) {
    count = std::fread(block.data(), 1, block.size(), file.get());
    if (std::ferror(file.get()) != 0) FailTo("read", path, errno);
    content.append(block.data(), count);
    call.CheckCancelled();
  }
  return content;
}

void WriteFile(od::Call& call, const std::string& path, std::string_view content) {
  call.CheckFileAccess(path, od::Access::kWrite);
  // A folder that cannot be made shows when the file is opened.
  for (size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    mkdir(path.substr(0, end).c_str(), ACCESSPERMS);
  }
  const File file(std::fopen(path.c_str(), "wb"), &std::fclose);
  if (file == nullptr ||
      (!content.empty() && std::fwrite(content.data(), content.size(), 1, file.get()) != 1) ||
      std::fflush(file.get()) != 0) {
    FailTo("write", path, errno);
  }
}

std::vector<std::string_view> SplitLines(std::string_view text, int64_t limit,
                                         const std::string& path) {
  std::vector<std::string_view> lines;
  while (!text.empty() && std::ssize(lines) != limit) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    od::Require(!line.empty(), "line ", lines.size() + 1, " of '", path, "' is blank");
    lines.push_back(line);
  }
  return lines;
}

}  // namespace portable
