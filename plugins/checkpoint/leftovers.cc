#include "leftovers.h"

#include <isa-l/crc64.h>

#include <random>

#include "v2/bundle.h"

namespace checkpoint {
namespace {

constexpr std::string_view kMark = ".opdock-";
constexpr std::string_view kDraftSuffix = ".draft";

std::string Hex(uint64_t number) {
  std::string digits(16, '0');
  for (auto digit = digits.rbegin(); number != 0; number >>= 4U) {
    *digit++ = "0123456789abcdef"[number & 15U];
  }
  return digits;
}

struct Alias {
  std::string path;
  std::string data_path;
  std::string prefix;
  uint64_t fingerprint;
};

// Takes only a name that AliasPath could have made for a data file.
std::optional<Alias> ParseAlias(const std::string& path) {
  const size_t mark = path.rfind(kMark);
  if (mark == std::string::npos) return std::nullopt;
  uint64_t fingerprint = 0;
  std::from_chars(&path[mark + kMark.size()], path.data() + path.size(), fingerprint, 16);
  const std::string data_path = path.substr(0, mark);
  const std::optional<std::string> prefix = PrefixOf(data_path);
  if (!prefix || data_path == IndexPath(*prefix) || path != AliasPath(data_path, fingerprint)) {
    return std::nullopt;
  }
  return Alias{path, data_path, *prefix, fingerprint};
}

void Settle(const od::Call& call, const std::string& folder, std::span<const Alias> aliases) {
  fs::SyncFolder(folder);  // the dead writer may not have flushed its last renames
  for (const Alias& alias : aliases) {
    if (FindFingerprint(call, IndexPath(alias.prefix)) == alias.fingerprint) {
      TryPromote(call, alias.path, alias.data_path);
    } else {
      fs::TryRemove(call, alias.path);
    }
  }
}

}  // namespace

std::string DraftPath(const std::string& folder) {
  std::random_device entropy;
  return od::Text(folder, "/", kMark, Hex(std::uniform_int_distribution<uint64_t>()(entropy)),
                  kDraftSuffix);
}

std::string AliasPath(const std::string& data_path, uint64_t fingerprint) {
  return od::Text(data_path, kMark, Hex(fingerprint));
}

uint64_t Fingerprint(const od::Call& call, const fs::File& file) {
  uint64_t hash = 0;
  file.Scan(call, [&](uint64_t /*offset*/, std::string_view bytes) {
    hash =
        crc64_ecma_refl(hash, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  });
  return hash;
}

std::optional<uint64_t> FindFingerprint(const od::Call& call, const std::string& path) {
  if (fs::KindOf(path) != fs::Kind::kFile) return std::nullopt;
  return Fingerprint(call, fs::File::Open(call, path));
}

std::string LocateData(const od::Call& call, const std::string& data_path, uint64_t fingerprint) {
  call.CheckFileAccess(data_path, od::Access::kRead);
  const std::string alias = AliasPath(data_path, fingerprint);
  return fs::KindOf(alias) == fs::Kind::kFile ? alias : data_path;
}

// Renaming one link of a file onto another leaves both.
void TryPromote(const od::Call& call, const std::string& alias,
                const std::string& data_path) noexcept {
  if (fs::TryRename(call, alias, data_path)) fs::TryRemove(call, alias);
}

void ClearLeftovers(const od::Call& call, const std::string& folder) {
  const auto is_ours = [](const std::string& name) {
    return name.find(kMark) != std::string::npos;
  };
  if (std::ranges::none_of(fs::List(folder), is_ours)) return;

  const fs::FolderLock lock(call, folder, od::Access::kWrite);
  std::vector<Alias> aliases;
  bool has_live_writer = false;
  for (const std::string& name : fs::List(folder)) {
    const std::string path = od::Text(folder, "/", name);
    if (name.starts_with(kMark) && name.ends_with(kDraftSuffix)) {
      const bool is_dead = fs::IsAbandoned(call, path);
      if (is_dead) fs::TryRemove(call, path);
      has_live_writer = has_live_writer || !is_dead;
    } else if (std::optional<Alias> alias = ParseAlias(path)) {
      aliases.push_back(std::move(*alias));
    }
  }
  // A writer on another machine may hold a draft without our seeing its lock on the folder.
  if (aliases.empty() || has_live_writer) return;
  try {
    Settle(call, folder, aliases);
  } catch (const od::Error&) {
    call.CheckCancelled();
  }
}

}  // namespace checkpoint
