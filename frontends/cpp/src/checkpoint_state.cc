#include "checkpoint_state.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <opdock/error.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <optional>

namespace opdock::train {
namespace {

constexpr std::string_view kFileName = "checkpoint";
constexpr std::string_view kLatestField = "model_checkpoint_path";
constexpr std::string_view kAllField = "all_model_checkpoint_paths";
constexpr std::string_view kOurMark = "# written by opdock";
constexpr std::string_view kDroppedMark = "# dropped by opdock: ";

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

// Takes what follows a backslash from the front of `text`, which is not empty.
char TakeEscape(std::string_view& text) {
  const bool is_hex = text[0] == 'x';
  const std::string_view digits = is_hex ? text.substr(1, 2) : text.substr(0, 3);
  unsigned code = 0;
  const auto [end, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), code, is_hex ? 16 : 8);
  if (error == std::errc()) {
    text.remove_prefix(end - text.data());
    return static_cast<char>(code);
  }
  const char letter = text[0];
  text.remove_prefix(1);
  const size_t control = std::string_view("abfnrtv").find(letter);
  return control == std::string_view::npos ? letter : "\a\b\f\n\r\t\v"[control];
}

// Takes a quoted string with C escapes from the front of `text`.
std::optional<std::string> TakeString(std::string_view& text) {
  if (!text.starts_with('"') && !text.starts_with('\'')) return std::nullopt;
  const char quote = text[0];
  std::string value;
  for (text.remove_prefix(1); !text.empty();) {
    const char next = text[0];
    text.remove_prefix(1);
    if (next == quote) return value;
    value += next == '\\' && !text.empty() ? TakeEscape(text) : next;
  }
  return std::nullopt;
}

std::string Quote(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char c : text) {
    const bool is_plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
    quoted += is_plain ? std::string(1, c) : fmt::format("\\{:03o}", c);
  }
  return quoted + '"';
}

bool IsInFolder(std::string_view prefix) { return prefix.find('/') == std::string_view::npos; }

// These return 0, or else the errno.
int WriteAndFlush(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(descriptor, text.data(), text.size()));
    if (count <= 0) return count < 0 ? errno : ENOSPC;
    text.remove_prefix(count);
  }
  return TEMP_FAILURE_RETRY(fsync(descriptor)) == 0 ? 0 : errno;
}

int Store(const std::filesystem::path& path, int flags, std::string_view text) {
  const int descriptor = TEMP_FAILURE_RETRY(open(path.c_str(), flags | O_CLOEXEC, 0666));
  if (descriptor < 0) return errno;
  const int error = WriteAndFlush(descriptor, text);
  close(descriptor);  // the flush has reported whatever this could
  return error;
}

// A folder may allow writing but not reading, and some network and FUSE file systems flush none.
int FlushFolder(const std::filesystem::path& folder) {
  const int error = Store(folder, O_RDONLY | O_DIRECTORY, "");
  return error == EACCES || error == EINVAL || error == ENOTSUP ? 0 : error;
}

void ReplaceFile(const std::filesystem::path& path, std::string_view text) {
  const std::string draft = path.string() + ".draft";
  int error = Store(draft, O_WRONLY | O_CREAT | O_TRUNC, text);
  if (error == 0 && rename(draft.c_str(), path.c_str()) != 0) error = errno;
  if (error == 0) error = FlushFolder(absolute(path).parent_path());
  if (error == 0) return;
  const std::string cause = std::generic_category().message(error);
  unlink(draft.c_str());
  throw Error(Code::kUnavailable, fmt::format("cannot write '{}': {}", path.string(), cause));
}

}  // namespace

CheckpointState CheckpointState::Read(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / kFileName;
  std::ifstream file(path);
  if (!file && (errno == ENOENT || errno == ENOTDIR)) return {};
  CheckpointState state{.exists = true};
  for (std::string buffer; std::getline(file, buffer);) {
    const std::string_view line = Trim(buffer);
    if (line.starts_with(kDroppedMark)) {
      std::string_view rest = line.substr(kDroppedMark.size());
      const std::optional<std::string> prefix = TakeString(rest);
      if (prefix && IsInFolder(*prefix)) state.dropped.push_back(*prefix);
    }
    if (line.empty() || line.starts_with('#')) continue;
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos) return {.exists = true};
    const std::string_view field = Trim(line.substr(0, colon));
    if (field != kLatestField && field != kAllField) continue;
    std::string_view rest = Trim(line.substr(colon + 1));
    const std::optional<std::string> prefix = TakeString(rest);
    if (!prefix) return {.exists = true};
    if (field == kLatestField) {
      state.latest = *prefix;
    } else {
      state.all.push_back({*prefix, IsInFolder(*prefix) && Trim(rest) == kOurMark});
    }
  }
  if (!file.eof()) {
    throw Error(Code::kUnavailable, fmt::format("cannot read '{}': {}", path.string(),
                                                std::generic_category().message(errno)));
  }
  // Damage must never turn a listed checkpoint into one to delete.
  std::erase_if(state.dropped, [&](const std::string& prefix) {
    return prefix == state.latest || std::ranges::count(state.all, prefix, &Entry::prefix) > 0;
  });
  return state;
}

void CheckpointState::Write(const std::filesystem::path& folder) const {
  std::string text = fmt::format("{}: {}\n", kLatestField, Quote(latest));
  for (const Entry& entry : all) {
    text += fmt::format("{}: {}", kAllField, Quote(entry.prefix));
    text += entry.is_ours ? fmt::format("  {}\n", kOurMark) : "\n";
  }
  for (const std::string& prefix : dropped)
    text += fmt::format("{}{}\n", kDroppedMark, Quote(prefix));
  ReplaceFile(folder / kFileName, text);
}

}  // namespace opdock::train
