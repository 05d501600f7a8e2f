#include "registry/loaded_image.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <map>
#include <set>
#include <system_error>

#include "base/errors.h"
#include "base/mutex.h"
#include "registry/plugin_file.h"

namespace opdock::internal {
namespace {

using Segment = ElfW(Phdr);

const link_map& EntryOf(void* library) {
  const link_map* entry = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&entry));
  return *entry;
}

struct Image {
  explicit Image(void* library) : base(EntryOf(library).l_addr) {
    dl_iterate_phdr(
        [](dl_phdr_info* loaded, size_t /*size*/, void* opaque) {
          auto& image = *static_cast<Image*>(opaque);
          if (loaded->dlpi_addr != image.base) return 0;
          image.segments.assign(loaded->dlpi_phdr, loaded->dlpi_phdr + loaded->dlpi_phnum);
          return 1;
        },
        this);
  }

  // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
  uint8_t* At(uintptr_t offset) const { return reinterpret_cast<uint8_t*>(base + offset); }

  uintptr_t base = 0;
  std::vector<Segment> segments;
};

uintptr_t PageOf(uintptr_t offset) { return offset - offset % getpagesize(); }

int ProtectionOf(const Segment& segment) {
  int protection = PROT_READ;
  if ((segment.p_flags & PF_W) != 0) protection |= PROT_WRITE;
  if ((segment.p_flags & PF_X) != 0) protection |= PROT_EXEC;
  return protection;
}

// The copy is mapped elsewhere and then moved, which perf does not notice, so it still finds the
// symbols. The raw system call keeps sanitizers from taking the copying for an overrun.
bool ReplacePages(uint8_t* first, size_t size, int protection, const std::string& name) {
  const int memory = memfd_create(name.c_str(), MFD_CLOEXEC);
  if (memory < 0) return false;
  size_t done = 0;
  for (ssize_t count = 1; count > 0 && done < size; done += std::max<ssize_t>(count, 0)) {
    count = syscall(SYS_write, memory, first + done, size - done);
  }
  void* copy = done == size ? mmap(nullptr, size, protection, MAP_PRIVATE, memory, 0) : MAP_FAILED;
  close(memory);
  return copy != MAP_FAILED &&
         mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, first) != MAP_FAILED;
}

// The system loader knows a library by its file's inode too. Were that freed and given to another
// file, loading that one would give this library. So a detached file is held open while it is
// loaded.
struct HeldFiles {
  Mutex mutex;
  std::multimap<std::string, int> descriptors
      OPDOCK_GUARDED_BY(mutex);  // by the path that was loaded
};

// Like the loader, it is the process's, and is never destroyed.
HeldFiles& TheHeldFiles() {
  static auto* const kFiles = new HeldFiles;
  return *kFiles;
}

bool IsStale(void* library, const std::filesystem::path& file) {
  constexpr std::string_view kBuildIdNote = "03000000474e5500";  // NT_GNU_BUILD_ID, and "GNU"
  const std::string notes = NotesOf(library);
  if (notes.find(kBuildIdNote) == std::string::npos) return false;
  try {
    return notes.find(ReadBuildId(file)) == std::string::npos;
  } catch (const std::exception&) {
    return false;  // there is no newer build to speak of
  }
}

}  // namespace

LibraryHandle FindLoaded(const std::filesystem::path& path) {
  return {dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD), &dlclose};
}

void ReleaseFilesOfUnloadedLibraries() {
  HeldFiles& held = TheHeldFiles();
  const MutexLock lock(held.mutex);
  std::erase_if(held.descriptors, [](const auto& file) {
    if (FindLoaded(file.first) != nullptr) return false;
    close(file.second);
    return true;
  });
}

std::string NotesOf(void* library) {
  const Image image(library);
  std::string notes;
  for (const Segment& segment : image.segments) {
    if (segment.p_type != PT_NOTE) continue;
    for (const uint8_t byte : std::span(image.At(segment.p_vaddr), segment.p_memsz)) {
      notes += fmt::format("{:02x}", byte);
    }
  }
  return notes;
}

std::vector<std::string> FindStaleLibraries(void* library, const std::filesystem::path& folder) {
  std::vector<std::string> stale;
  std::set<std::string> seen;
  std::vector<void*> pending = {library};  // which `library` keeps loaded
  while (!pending.empty()) {
    const std::filesystem::path file = EntryOf(pending.back()).l_name;
    pending.pop_back();
    for (const std::string& name : ReadNeededLibraries(file)) {
      if (!seen.insert(name).second) continue;
      const LibraryHandle needed = FindLoaded(name);
      if (needed == nullptr) continue;
      std::error_code ignored;
      const bool is_private = std::filesystem::exists(folder / name, ignored);
      const std::filesystem::path newest =
          is_private ? folder / name : std::filesystem::path(EntryOf(needed.get()).l_name);
      if (IsStale(needed.get(), newest)) stale.push_back(name);
      pending.push_back(needed.get());
    }
  }
  return stale;
}

void DetachFromFile(void* library, const std::filesystem::path& path) {
  {
    HeldFiles& held = TheHeldFiles();
    const MutexLock lock(held.mutex);
    held.descriptors.emplace(path, open(path.c_str(), O_PATH | O_CLOEXEC));
  }
  const std::string name = path.filename();
  const Image image(library);
  for (const Segment& segment : image.segments) {
    if (segment.p_type != PT_LOAD || segment.p_filesz == 0) continue;
    const uintptr_t begin = PageOf(segment.p_vaddr);
    const uintptr_t end = PageOf(segment.p_vaddr + segment.p_filesz - 1) + getpagesize();
    if (ReplacePages(image.At(begin), end - begin, ProtectionOf(segment), name)) continue;
    Log(LogLevel::kWarning,
        fmt::format("cannot copy {} into memory ({}), so replace its file only by renaming", name,
                    std::generic_category().message(errno)));
    break;
  }
  // The loader had made these pages read-only, once it had relocated them.
  for (const Segment& segment : image.segments) {
    if (segment.p_type != PT_GNU_RELRO) continue;
    const uintptr_t begin = PageOf(segment.p_vaddr);
    mprotect(image.At(begin), PageOf(segment.p_vaddr + segment.p_memsz) - begin, PROT_READ);
  }
}

}  // namespace opdock::internal
