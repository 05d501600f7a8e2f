#include "run/file_access.h"

#include "base/errors.h"

namespace opdock::internal {
namespace {

namespace fs = std::filesystem;

// Where opening or creating the path would lead, or nothing if that cannot be told. Unlike
// weakly_canonical, it follows a link whose target is missing, and links after a missing folder.
std::optional<fs::path> Destination(const fs::path& path, int& links_left) {
  fs::path reached;
  for (const fs::path& part : fs::absolute(path)) {
    if (part.empty() || part == ".") continue;
    reached = part == ".." ? reached.parent_path() : reached / part;
    std::error_code error;
    if (!fs::is_symlink(reached, error)) continue;
    const fs::path target = reached.parent_path() / fs::read_symlink(reached, error);
    const std::optional<fs::path> followed =
        !error && --links_left > 0 ? Destination(target, links_left) : std::nullopt;
    if (!followed) return std::nullopt;
    reached = *followed;
  }
  return reached;
}

std::optional<fs::path> Destination(const fs::path& path) {
  int links_left = 40;  // the kernel's own limit
  return path.empty() ? std::nullopt : Destination(path, links_left);
}

bool IsInside(const fs::path& path, const std::optional<std::vector<fs::path>>& folders) {
  return folders && std::ranges::any_of(*folders, [&](const fs::path& listed) {
           const std::optional<fs::path> folder = Destination(listed);
           return folder &&
                  std::mismatch(folder->begin(), folder->end(), path.begin(), path.end()).first ==
                      folder->end();
         });
}

}  // namespace

void RequireFileAccess(const FileAccess& access, const fs::path& path, bool writes) {
  if (!access.read && !access.write) return;
  const std::optional<fs::path> destination = Destination(path);
  if (destination &&
      (IsInside(*destination, access.write) || (!writes && IsInside(*destination, access.read))))
    return;
  const char* verb = writes ? "write" : "read";
  Fail(Code::kPermissionDenied,
       "ops may not {0} '{1}': it leads outside the folders that `{0}` lists under [files] in the "
       "config",
       verb, path.string());
}

}  // namespace opdock::internal
