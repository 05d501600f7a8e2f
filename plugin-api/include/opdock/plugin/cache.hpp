// Keeps what is slow to make on disk, for later processes.
#pragma once

#include <unistd.h>
#include <opdock/plugin/registration.hpp>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>

namespace od {
namespace detail {

inline constexpr const char* kEntryExtension = ".entry";

// FNV-1a over words, with a rotation that carries the high bits down. Each step is one-to-one, so
// any change to one word shows.
inline std::string ChecksumOf(std::string_view key, std::string_view bytes) {
  uint64_t sum = 0xcbf29ce484222325U ^ bytes.size();
  for (const std::string_view part : {key, bytes}) {
    for (size_t at = 0; at < part.size(); at += sizeof sum) {
      uint64_t word = 0;
      std::memcpy(&word, part.data() + at, std::min(sizeof word, part.size() - at));
      sum = std::rotl((sum ^ word) * 0x100000001b3U, 29);
    }
  }
  return {reinterpret_cast<const char*>(&sum), sizeof sum};
}

// An entry is its bytes, and then their checksum.
inline std::optional<std::string> ReadEntry(const std::filesystem::path& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error || size < sizeof(uint64_t)) return std::nullopt;
  std::string bytes(size, '\0');
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes)))
    return std::nullopt;
  const std::string checksum = bytes.substr(size - sizeof(uint64_t));
  bytes.resize(size - checksum.size());
  if (checksum != ChecksumOf(path.filename().native(), bytes)) return std::nullopt;
  return bytes;
}

// By renaming, so that no other process reads half of it. Only its owner may read it.
inline bool WriteEntry(const std::filesystem::path& path, const std::string& bytes) {
  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  std::string draft = path.native() + ".draft-XXXXXX";
  const int descriptor = mkstemp(draft.data());
  if (descriptor < 0) return false;
  close(descriptor);
  std::ofstream file(draft, std::ios::binary);
  file << bytes << ChecksumOf(path.filename().native(), bytes);
  file.close();
  if (file) std::filesystem::rename(draft, path, error);
  if (file && !error) return true;
  std::filesystem::remove(draft, error);
  return false;
}

// Weights that keep changing must not fill the disk, so the oldest entries go. The newest stays.
inline void RemoveOldEntries(const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  constexpr size_t kMostEntries = 1000;
  constexpr uintmax_t kMostBytes = uintmax_t{4} << 30U;
  std::error_code error;
  std::multimap<fs::file_time_type, fs::path, std::greater<>> by_age;
  for (const fs::directory_entry& file : fs::directory_iterator(folder, error)) {
    if (file.path().extension() == kEntryExtension)
      by_age.emplace(file.last_write_time(error), file);
  }
  size_t count = 0;
  uintmax_t bytes = 0;
  for (const auto& [time, path] : by_age) {
    const uintmax_t size = fs::file_size(path, error);
    if (error) continue;  // another process has removed it
    bytes += size;
    ++count;
    if (count > kMostEntries || (count > 1 && bytes > kMostBytes)) fs::remove(path, error);
  }
}

}  // namespace detail

// The bytes that the plugin's cache has under `key`, which is a file's name. If they are missing or
// damaged, `make` gives them, and they are stored. A cache that cannot be written costs a warning.
// It keeps the newest 1000 entries, up to 4 GiB.
inline std::string Cached(const Plugin& plugin, const std::string& key,
                          const std::function<std::string()>& make) {
  if (plugin.cache_folder() == nullptr) return make();
  const std::filesystem::path path =
      std::filesystem::path(plugin.cache_folder()) / (key + detail::kEntryExtension);
  if (std::optional<std::string> stored = detail::ReadEntry(path)) return std::move(*stored);
  std::string made = make();
  if (!detail::WriteEntry(path, made)) {
    plugin.Log(OD_LOG_WARNING, Text("cannot write ", path.native(),
                                    ", so the next process will make it again. Name another folder "
                                    "under [cache] in the config"));
  }
  detail::RemoveOldEntries(plugin.cache_folder());
  return made;
}

}  // namespace od
