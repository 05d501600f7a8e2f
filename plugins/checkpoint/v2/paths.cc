// The names of a bundle's files.

#include "file_system.h"
#include "v2/bundle.h"

namespace checkpoint {
namespace {

constexpr std::string_view kIndexSuffix = ".index";

std::string Padded(int number) {
  constexpr size_t kWidth = 5;
  const std::string digits = std::to_string(number);
  return std::string(kWidth - std::min(kWidth, digits.size()), '0') + digits;
}

}  // namespace

std::string IndexPath(const std::string& prefix) { return od::Text(prefix, kIndexSuffix); }

std::string DataPath(const std::string& prefix, int shard, int shard_count) {
  return od::Text(prefix, ".data-", Padded(shard), "-of-", Padded(shard_count));
}

bool HasIndex(const std::string& prefix) {
  return fs::KindOf(IndexPath(prefix)) == fs::Kind::kFile;
}

std::optional<std::string> PrefixOf(const std::string& path) {
  const size_t dot = path.rfind('.');
  if (dot == std::string::npos) return std::nullopt;
  const std::string_view suffix = std::string_view(path).substr(dot);
  const bool is_data = suffix.starts_with(".data-") && suffix.find("-of-") != suffix.npos;
  return is_data || suffix == kIndexSuffix ? std::optional(path.substr(0, dot)) : std::nullopt;
}

void RequirePrefix(const std::string& path) {
  if (const auto prefix = PrefixOf(path); prefix && HasIndex(*prefix)) {
    od::Fail(OD_INVALID_ARGUMENT, path, " is only one file of a checkpoint; pass its prefix, ",
             *prefix);
  }
}

}  // namespace checkpoint
