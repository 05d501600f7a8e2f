#include "registry/plugin_file.h"

#include <dlfcn.h>
#include <link.h>
#include <opdock/plugin/tuning.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <random>

#include "base/errors.h"
#include "registry/tuning_note.h"

namespace opdock::internal {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kCopyPrefix = ".opdock-copy-";

class ElfFile {
 public:
  explicit ElfFile(const fs::path& path) : file_(path, std::ios::binary) {
    if (!file_) Fail(Code::kPermissionDenied, "it cannot be read; check its permissions");
    size_ = fs::file_size(path);
    Require(Read(0, std::min<uintmax_t>(size_, SELFMAG)) == ELFMAG,
            "it is not a shared library; `path` must name the plugin's .so file");
    const auto header = ReadStruct<ElfW(Ehdr)>(0);
    for (size_t i = 0; i < header.e_shnum; ++i) {
      sections_.push_back(ReadStruct<ElfW(Shdr)>(header.e_shoff + i * header.e_shentsize));
    }
    // Some linkers give the file its full size first, and fill it afterwards.
    Require(sections_.empty() || sections_.back().sh_type != SHT_NULL,
            "the file is only half written; build or copy it again");
  }

  // The names of the symbols that it imports and exports, each between two zero bytes.
  std::string DynamicNames() {
    for (const ElfW(Shdr) & section : sections_) {
      if (section.sh_type != SHT_DYNSYM || section.sh_link >= sections_.size()) continue;
      return Read(sections_[section.sh_link].sh_offset, sections_[section.sh_link].sh_size);
    }
    return "";
  }

  std::vector<std::string> NeededLibraries() {
    constexpr uintmax_t kLongestName = 256;
    std::vector<std::string> names;
    for (const ElfW(Shdr) & section : sections_) {
      if (section.sh_type != SHT_DYNAMIC || section.sh_link >= sections_.size()) continue;
      for (size_t i = 0; i < section.sh_size / sizeof(ElfW(Dyn)); ++i) {
        const auto entry = ReadStruct<ElfW(Dyn)>(section.sh_offset + i * sizeof(ElfW(Dyn)));
        if (entry.d_tag != DT_NEEDED) continue;
        const uintmax_t start = sections_[section.sh_link].sh_offset + entry.d_un.d_val;
        const std::string bytes = Read(start, std::min(kLongestName, size_ - start));
        names.push_back(bytes.substr(0, bytes.find('\0')));
      }
    }
    return names;
  }

  // The content of a note that has a section to itself. Empty if there is none.
  std::string Note(const std::string& owner, uint32_t type) {
    for (const ElfW(Shdr) & section : sections_) {
      if (section.sh_type != SHT_NOTE || section.sh_size < sizeof(ElfW(Nhdr))) continue;
      const auto note = ReadStruct<ElfW(Nhdr)>(section.sh_offset);
      if (note.n_type != type || note.n_namesz != owner.size() + 1) continue;
      const uintmax_t name = section.sh_offset + sizeof note;
      const uintmax_t padded_size = (note.n_namesz + 3) / 4 * 4;
      if (Read(name, owner.size()) == owner) return Read(name + padded_size, note.n_descsz);
    }
    return "";
  }

  std::string BuildId() {
    std::string hex;
    for (const char byte : Note(ELF_NOTE_GNU, NT_GNU_BUILD_ID)) {
      hex += fmt::format("{:02x}", static_cast<uint8_t>(byte));
    }
    if (!hex.empty()) return hex;
    return fmt::format("{:016x}", std::hash<std::string>()(Read(0, size_)));
  }

 private:
  std::string Read(uintmax_t offset, uintmax_t count) {
    Require(offset <= size_ && count <= size_ - offset,
            "the file is cut short at {} bytes; build or copy it again", size_);
    std::string bytes(count, '\0');
    file_.seekg(static_cast<std::streamoff>(offset)).read(bytes.data(), std::ssize(bytes));
    return bytes;
  }
  template <class Struct>
  Struct ReadStruct(uintmax_t offset) {
    Struct value{};
    std::memcpy(&value, Read(offset, sizeof value).data(), sizeof value);
    return value;
  }

  std::ifstream file_;
  uintmax_t size_ = 0;
  std::vector<ElfW(Shdr)> sections_;
};

// A process that was killed could not remove its copies.
void RemoveOrphanedCopies(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(kCopyPrefix)) continue;
    const auto owner = static_cast<pid_t>(std::strtol(&name[kCopyPrefix.size()], nullptr, 10));
    if (owner > 0 && kill(owner, 0) != 0 && errno == ESRCH) fs::remove(entry.path(), ignored);
  }
}

}  // namespace

FileStamp StampOf(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {};
  return {static_cast<int64_t>(status.st_dev), static_cast<int64_t>(status.st_ino), status.st_size,
          status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

void RequireLoadable(const fs::path& path) {
  const std::string names = ElfFile(path).DynamicNames();
  for (const auto& [symbol, sanitizer] : {std::pair("__asan_init", "address"),
                                          {"__tsan_init", "thread"},
                                          {"__msan_init", "memory"},
                                          {"__hwasan_init", "hwaddress"}}) {
    const bool needs = names.find(std::string(symbol) + '\0') != std::string::npos;
    if (needs && dlsym(RTLD_DEFAULT, symbol) == nullptr) {
      Fail(Code::kFailedPrecondition,
           "it was built with -fsanitize={0}, but this program was not. Build the plugin without "
           "it, or the program with -fsanitize={0}",
           sanitizer);
    }
  }
}

std::string ReadBuildId(const fs::path& path) { return ElfFile(path).BuildId(); }

std::string ReadTuningNote(const fs::path& path) {
  const std::string note = ElfFile(path).Note(OD_NOTE_OWNER, OD_NOTE_TUNING);
  return note.substr(0, note.find('\0'));
}

std::vector<std::string> ReadNeededLibraries(const fs::path& path) try {
  return ElfFile(path).NeededLibraries();
} catch (const std::exception&) {
  return {};
}

PrivateCopy::PrivateCopy(const fs::path& original) {
  const bool is_writable = access(original.parent_path().c_str(), W_OK) == 0;
  const fs::path folder = is_writable ? original.parent_path() : fs::temp_directory_path();
  RemoveOrphanedCopies(folder);
  std::random_device random;
  path_ = folder / fmt::format("{}{}-{:08x}{:08x}-{}", kCopyPrefix, getpid(), random(), random(),
                               original.stem().string());
  std::error_code error;
  if (fs::copy_file(original, path_, error)) return;
  std::error_code ignored;
  fs::remove(path_, ignored);
  Fail(Code::kFailedPrecondition, "cannot make a private copy in {}: {}", folder.string(),
       error.message());
}

PrivateCopy::~PrivateCopy() {
  std::error_code ignored;
  fs::remove(path_, ignored);
}

}  // namespace opdock::internal
