#include "leftovers.h"

#include <isa-l/crc64.h>

#include "draft.h"
#include "v2/bundle.h"

namespace checkpoint {
namespace {

struct Alias {
  std::string path;
  std::string data_path;
  std::string prefix;
  uint64_t fingerprint;
};

// Takes only a name that AliasPath could have made for a data file.
std::optional<Alias> ParseAlias(const std::string& path) {
  const size_t mark = path.rfind(kTemporaryMark);
  if (mark == std::string::npos) return std::nullopt;
  uint64_t fingerprint = 0;
  std::from_chars(&path[mark + kTemporaryMark.size()], path.data() + path.size(), fingerprint, 16);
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

std::string AliasPath(const std::string& data_path, uint64_t fingerprint) {
  return od::Text(data_path, kTemporaryMark, Hex(fingerprint));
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
    return name.find(kTemporaryMark) != std::string::npos;
  };
  if (std::ranges::none_of(fs::List(folder), is_ours)) return;

  const fs::FolderLock lock(call, folder, od::Access::kWrite);
  std::vector<Alias> aliases;
  bool has_live_writer = false;
  for (const std::string& name : fs::List(folder)) {
    const std::string path = od::Text(folder, "/", name);
    if (IsDraftName(name)) {
      const bool is_dead = IsDeadDraft(call, folder, name);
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
