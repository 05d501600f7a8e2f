#include "v2/index.h"

#include "leftovers.h"
#include "v2/bundle.h"

namespace checkpoint {

void WriteIndex(const fs::File& file, const proto::BundleHeader& header, IndexEntries entries) {
  std::ranges::sort(entries, {}, &IndexEntries::value_type::first);
  TableWriter table(file);
  table.Add("", header.SerializeAsString());
  for (const auto& [key, value] : entries) table.Add(key, value);
  table.Finish();
}

Index::Index(const od::Call& call, const std::string& prefix)
    : table_(call, IndexPath(prefix)), fingerprint_(Fingerprint(call, table_.file())) {
  const std::optional<std::string_view> value = table_.Find("");
  if (!value || !Parse(*value, header_)) {
    od::Fail(OD_DATA_LOSS, path(), " is damaged: it has no readable header");
  }
  RequireReadable(header_.version(), path());
}

const proto::BundleEntry* Index::Find(std::string_view key, std::string_view name) {
  const std::optional<std::string_view> value = key.empty() ? std::nullopt : table_.Find(key);
  return value ? &ParseEntry(*value, name) : nullptr;
}

void Index::ForEach(const Visitor& visit) {
  table_.ForEach([&](std::string_view key, std::string_view value) {
    if (!key.empty()) visit(key, ParseEntry(value, key));
  });
}

proto::BundleEntry& Index::ParseEntry(std::string_view value, std::string_view name) {
  if (!Parse(value, entry_) || entry_.offset() < 0 || entry_.size() < 0 || entry_.shard() < 0 ||
      entry_.shard() >= header_.shard_count()) {
    Subject{name, path()}.Fail(OD_DATA_LOSS, "its entry is malformed");
  }
  return entry_;
}

}  // namespace checkpoint
