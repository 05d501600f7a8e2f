#undef _FORTIFY_SOURCE  // it defines some of these functions inline

#include "checkpoint/file_hooks.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstdarg>
#include <optional>
#include <utility>

namespace opdock::testing {
namespace {

bool is_hooked = false;
std::string hooked_folder;
std::function<int(const FileOperation&)> current_hook;

// Nothing if the operation is none of the hook's business.
std::optional<int> Ask(std::string_view name, const char* path) {
  if (!is_hooked || !std::string_view(path).starts_with(hooked_folder)) return std::nullopt;
  is_hooked = false;
  const int verdict = current_hook({name, path});
  is_hooked = true;
  if (verdict > 0) errno = verdict;
  return verdict;
}

std::filesystem::path PathOf(int descriptor) {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), ignored);
}

std::optional<int> Ask(std::string_view name, int descriptor) {
  if (!is_hooked) return std::nullopt;
  return Ask(name, PathOf(descriptor).c_str());
}

std::optional<int> Ask(std::string_view name, int folder, const char* entry) {
  if (!is_hooked || folder == AT_FDCWD) return Ask(name, entry);
  return Ask(name, (PathOf(folder) / entry).c_str());
}

template <class Function>
Function* Real(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

FileHook::FileHook(const std::filesystem::path& folder,
                   std::function<int(const FileOperation&)> hook) {
  hooked_folder = folder;
  current_hook = std::move(hook);
  is_hooked = true;
}

FileHook::~FileHook() { is_hooked = false; }

}  // namespace opdock::testing

using opdock::testing::Ask;
using opdock::testing::kShortWrite;
using opdock::testing::Real;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
#pragma GCC visibility push(default)
extern "C" {

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return Ask("open", path) > 0 ? -1 : Real(open, "open")(path, flags, mode);
}

int mkdir(const char* path, mode_t mode) noexcept {
  return Ask("mkdir", path) > 0 ? -1 : Real(mkdir, "mkdir")(path, mode);
}

int rename(const char* from, const char* to) noexcept {
  return Ask("rename", to) > 0 ? -1 : Real(rename, "rename")(from, to);
}

int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) noexcept {
  if (Ask("link", to_folder, to) > 0) return -1;
  return Real(linkat, "linkat")(from_folder, from, to_folder, to, flags);
}

int mkdirat(int folder, const char* name, mode_t mode) noexcept {
  return Ask("mkdir", folder, name) > 0 ? -1 : Real(mkdirat, "mkdirat")(folder, name, mode);
}

int renameat(int from_folder, const char* from, int to_folder, const char* to) noexcept {
  if (Ask("rename", to_folder, to) > 0) return -1;
  return Real(renameat, "renameat")(from_folder, from, to_folder, to);
}

int unlinkat(int folder, const char* name, int flags) noexcept {
  if (flags != AT_REMOVEDIR && Ask("unlink", folder, name) > 0) return -1;
  return Real(unlinkat, "unlinkat")(folder, name, flags);
}

int unlink(const char* path) noexcept {
  return Ask("unlink", path) > 0 ? -1 : Real(unlink, "unlink")(path);
}

int fallocate(int file, int mode, off_t offset, off_t size) {
  return Ask("reserve", file) > 0 ? -1 : Real(fallocate, "fallocate")(file, mode, offset, size);
}

int fsync(int file) {
  const std::optional<int> verdict = Ask("flush", file);
  if (!verdict) return Real(fsync, "fsync")(file);
  return verdict > 0 ? -1 : 0;
}

int sync_file_range(int file, off64_t offset, off64_t size, unsigned flags) {
  const std::optional<int> verdict = Ask("start writeback", file);
  if (!verdict) return Real(sync_file_range, "sync_file_range")(file, offset, size, flags);
  return verdict > 0 ? -1 : 0;
}

ssize_t preadv(int file, const iovec* parts, int count, off_t offset) {
  return Ask("read", file) > 0 ? -1 : Real(preadv, "preadv")(file, parts, count, offset);
}

ssize_t pwritev(int file, const iovec* parts, int count, off_t offset) {
  const std::optional<int> verdict = Ask("write", file);
  if (verdict == kShortWrite)
    return pwrite(file, parts->iov_base, (parts->iov_len + 1) / 2, offset);
  return verdict > 0 ? -1 : Real(pwritev, "pwritev")(file, parts, count, offset);
}

ssize_t write(int file, const void* bytes, size_t size) {
  const std::optional<int> verdict = Ask("write", file);
  if (verdict > 0) return -1;
  return Real(write, "write")(file, bytes, verdict == kShortWrite ? (size + 1) / 2 : size);
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
