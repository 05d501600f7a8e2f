#include "file_system.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>

namespace checkpoint::fs {
namespace {

od_code CodeOf(int error) {
  switch (error) {
    case ENOENT: return OD_NOT_FOUND;
    case EACCES:
    case EPERM:
    case EROFS: return OD_PERMISSION_DENIED;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
    case EMFILE:
    case ENFILE:
    case ENOMEM: return OD_RESOURCE_EXHAUSTED;
    case ENAMETOOLONG: return OD_INVALID_ARGUMENT;
    case EIO: return OD_UNAVAILABLE;
    default: return OD_FAILED_PRECONDITION;
  }
}

template <class... Parts>
[[noreturn]] void FailTo(const Parts&... action) {
  const int error = errno;
  od::Fail(CodeOf(error), "cannot ", action..., ": ", std::generic_category().message(error));
}

// Calls preadv or pwritev until all parts are done. Returns false at the end of the file.
bool TransferAll(decltype(&preadv) transfer, int descriptor, uint64_t offset,
                 std::span<iovec> parts, const char* verb, const std::string& path) {
  for (size_t done = 0;;) {
    for (; !parts.empty() && done >= parts[0].iov_len; parts = parts.subspan(1)) {
      done -= parts[0].iov_len;
    }
    if (parts.empty()) return true;
    parts[0] = {static_cast<char*>(parts[0].iov_base) + done, parts[0].iov_len - done};
    const ssize_t result = TEMP_FAILURE_RETRY(transfer(
        descriptor, parts.data(), static_cast<int>(parts.size()), static_cast<off_t>(offset)));
    if (result < 0) FailTo(verb, " ", path);
    if (result == 0) return false;
    done = result;
    offset += done;
  }
}

// A signal can interrupt an open on a network or FUSE file system.
int OpenFolder(const std::string& path) {
  return TEMP_FAILURE_RETRY(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

std::string EscapePattern(std::string_view literal) {
  std::string pattern;
  for (const char c : literal) {
    if (c == '*' || c == '?' || c == '[' || c == '\\') pattern += '\\';
    pattern += c;
  }
  return pattern;
}

// A name in a folder that is held open, so that a change goes where the host has checked.
class Entry {
 public:
  Entry(const od::Call& call, const std::string& path)
      : name_(path.substr(path.rfind('/') + 1)), folder_(call.OpenFolderOf(path)) {
    if (folder_ < 0) FailTo("open the folder of ", path);
  }
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry() { close(folder_); }

  int folder() const { return folder_; }
  const char* name() const { return name_.c_str(); }

 private:
  std::string name_;
  int folder_;
};

// Whether `step` neither throws nor gives false.
template <class Step>
bool Succeeds(const Step& step) noexcept {
  bool result = false;
  od_status* failure = od::Guard([&] { result = step(); });
  if (failure != nullptr) od::Host().free_status(failure);
  return result;
}

void TryUnlink(const od::Call& call, const std::string& path, int flags) noexcept {
  Succeeds([&] {
    RequireWritable(call, path);
    const Entry entry(call, path);
    return unlinkat(entry.folder(), entry.name(), flags) == 0;
  });
}

}  // namespace

File File::Open(const od::Call& call, const std::string& path) {
  // Without O_NONBLOCK, opening a named pipe would hang.
  File file(call.OpenFile(path, O_RDONLY | O_NONBLOCK), path);
  struct stat status{};
  if (file.descriptor_ < 0 || fstat(file.descriptor_, &status) != 0) FailTo("open ", path);
  if (!S_ISREG(status.st_mode)) od::Fail(OD_FAILED_PRECONDITION, path, " is not a regular file");
  file.size_ = status.st_size;
  return file;
}

File File::Create(const od::Call& call, const std::string& path, std::string name) {
  RequireWritable(call, path);
  File file(call.OpenFile(path, O_WRONLY | O_CREAT | O_EXCL), std::move(name));
  if (file.descriptor_ < 0) FailTo("create ", file.path());
  TEMP_FAILURE_RETRY(flock(file.descriptor_, LOCK_EX | LOCK_NB));
  return file;
}

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)),
      path_(std::move(other.path_)),
      size_(other.size_) {}

// Sync has reported whatever close could.
File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

void File::Read(uint64_t offset, std::span<iovec> parts) const {
  if (!TransferAll(preadv, descriptor_, offset, parts, "read", path_)) {
    od::Fail(OD_DATA_LOSS, path_, " was cut short while it was being read");
  }
}

void File::Write(uint64_t offset, std::span<iovec> parts) const {
  if (!TransferAll(pwritev, descriptor_, offset, parts, "write", path_)) {
    od::Fail(OD_RESOURCE_EXHAUSTED, "cannot write ", path_, ": it takes no more bytes");
  }
}

void File::Read(uint64_t offset, std::span<char> target) const {
  iovec part{target.data(), target.size()};
  Read(offset, std::span(&part, 1));
}

void File::Write(uint64_t offset, std::string_view bytes) const {
  iovec part{const_cast<char*>(bytes.data()), bytes.size()};
  Write(offset, std::span(&part, 1));
}

void File::Scan(const od::Call& call,
                const std::function<void(uint64_t, std::string_view)>& take) const {
  constexpr uint64_t kPieceSize = uint64_t{256} << 10U;
  std::string piece;
  for (uint64_t offset = 0; offset < size_; offset += piece.size()) {
    call.CheckCancelled();
    piece.resize(std::min(kPieceSize, size_ - offset));
    Read(offset, piece);
    take(offset, piece);
  }
}

void File::Reserve(uint64_t size) const {
  if (size == 0 || fallocate(descriptor_, 0, 0, static_cast<off_t>(size)) == 0) return;
  if (CodeOf(errno) == OD_RESOURCE_EXHAUSTED) FailTo("reserve ", size, " bytes for ", path_);
}

void File::StartWriteback(uint64_t offset, uint64_t size) const {
  sync_file_range(descriptor_, static_cast<off_t>(offset), static_cast<off_t>(size),
                  SYNC_FILE_RANGE_WRITE);
}

void File::Sync() const {
  if (TEMP_FAILURE_RETRY(fsync(descriptor_)) != 0) FailTo("flush ", path_);
}

FolderLock::FolderLock(const od::Call& call, const std::string& folder, od::Access access)
    : descriptor_(OpenFolder(folder)) {
  const int operation = (access == od::Access::kWrite ? LOCK_EX : LOCK_SH) | LOCK_NB;
  try {
    while (descriptor_ >= 0 && flock(descriptor_, operation) != 0 &&
           (errno == EWOULDBLOCK || errno == EINTR)) {
      call.CheckCancelled();
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  } catch (...) {
    Release();
    throw;
  }
}

void FolderLock::Release() noexcept {
  if (descriptor_ < 0) return;
  flock(descriptor_, LOCK_UN);  // a forked child may have the descriptor too
  close(std::exchange(descriptor_, -1));
}

bool IsAbandoned(const od::Call& call, const std::string& path) {
  return Succeeds([&] {
    RequireWritable(call, path);
    const int descriptor = call.OpenFile(path, O_RDONLY | O_NONBLOCK);
    if (descriptor < 0) return false;
    const bool is_free = flock(descriptor, LOCK_SH | LOCK_NB) == 0;
    close(descriptor);
    return is_free;
  });
}

void RequireWritable(const od::Call& call, const std::string& path) {
  call.CheckFileAccess(path, od::Access::kWrite);
  call.CheckFileAccess(FolderOf(path), od::Access::kWrite);
}

Kind KindOf(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0)
    return S_ISDIR(status.st_mode) ? Kind::kFolder : Kind::kFile;
  if (errno != ENOENT && errno != ENOTDIR && errno != ENAMETOOLONG) FailTo("look for ", path);
  return Kind::kAbsent;
}

std::string FolderOf(const std::string& path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string::npos) return ".";
  const size_t last = path.find_last_not_of('/', slash);
  return last == std::string::npos ? "/" : path.substr(0, last + 1);
}

std::string Canonical(const std::string& path) {
  const std::string folder = FolderOf(path);
  const std::unique_ptr<char, decltype(&free)> real(realpath(folder.c_str(), nullptr), &free);
  if (real == nullptr) FailTo("resolve ", folder);
  return od::Text(real.get(), "/", path.substr(path.rfind('/') + 1));
}

std::vector<std::string> Match(const od::Call& call, const std::string& pattern) {
  size_t literal = 0;
  for (size_t slash = 0; (slash = pattern.find('/', literal)) != std::string::npos;) {
    if (KindOf(pattern.substr(0, slash + 1)) != Kind::kFolder) break;
    literal = slash + 1;
  }
  const std::string escaped = EscapePattern(pattern.substr(0, literal)) + pattern.substr(literal);
  glob_t matches{};
  const std::unique_ptr<glob_t, decltype(&globfree)> owner(&matches, &globfree);
  if (glob(escaped.c_str(), GLOB_NOSORT, nullptr, &matches) == GLOB_NOSPACE) throw std::bad_alloc();
  std::vector<std::string> paths(matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
  std::ranges::sort(paths);  // glob's own order follows the program's locale
  for (const std::string& path : paths) call.CheckFileAccess(path, od::Access::kRead);
  return paths;
}

std::vector<std::string> List(const std::string& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(opendir(folder.c_str()), &closedir);
  std::vector<std::string> names;
  while (const dirent* entry = stream ? readdir(stream.get()) : nullptr)
    names.emplace_back(entry->d_name);
  return names;
}

bool MakeFolder(const od::Call& call, const std::string& path) {
  call.CheckFileAccess(path, od::Access::kWrite);
  if (KindOf(path) == Kind::kFolder) return false;
  const Entry entry(call, path);
  if (mkdirat(entry.folder(), entry.name(), 0755) == 0) return true;
  if (errno != EEXIST) FailTo("create the folder ", path);
  // Another shard's save may have come first.
  if (KindOf(path) == Kind::kFolder) return false;
  od::Fail(OD_FAILED_PRECONDITION, path, " is a file, where a folder is needed");
}

void SyncFolder(const std::string& path) {
  const int descriptor = OpenFolder(path);
  if (descriptor < 0 && errno == EACCES) return;  // a folder may allow writing but not reading
  if (descriptor < 0) FailTo("open the folder ", path);
  const int error = TEMP_FAILURE_RETRY(fsync(descriptor)) == 0 ? 0 : errno;
  close(descriptor);
  errno = error;
  // Some network and FUSE file systems cannot flush a folder.
  if (error != 0 && error != EINVAL && error != ENOTSUP) FailTo("flush the folder ", path);
}

void Rename(const od::Call& call, const std::string& from, const std::string& to) {
  RequireWritable(call, from);
  RequireWritable(call, to);
  const Entry source(call, from);
  const Entry target(call, to);
  if (renameat(source.folder(), source.name(), target.folder(), target.name()) != 0) {
    FailTo("rename ", from, " to ", to);
  }
}

bool TryLink(const od::Call& call, const std::string& from, const std::string& to) noexcept {
  return Succeeds([&] {
    RequireWritable(call, from);
    RequireWritable(call, to);
    const Entry source(call, from);
    const Entry target(call, to);
    // Following a symbolic link would reach a file that nobody has checked.
    struct stat status{};
    return fstatat(source.folder(), source.name(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISREG(status.st_mode) &&
           linkat(source.folder(), source.name(), target.folder(), target.name(), 0) == 0;
  });
}

bool TryRename(const od::Call& call, const std::string& from, const std::string& to) noexcept {
  return Succeeds([&] {
    Rename(call, from, to);
    return true;
  });
}

void TryRemove(const od::Call& call, const std::string& path) noexcept { TryUnlink(call, path, 0); }

void TryRemoveFolder(const od::Call& call, const std::string& path) noexcept {
  TryUnlink(call, path, AT_REMOVEDIR);
}

}  // namespace checkpoint::fs
