// A bundle's index file.
#pragma once

#include "records.h"
#include "table.h"

namespace checkpoint {

// Keys with their serialized proto::BundleEntry, in any order.
using IndexEntries = std::vector<std::pair<std::string, std::string>>;

void WriteIndex(const fs::File& file, const proto::BundleHeader& header, IndexEntries entries);

class Index {
 public:
  using Visitor = std::function<void(std::string_view key, proto::BundleEntry& entry)>;

  Index(const od::Call& call, const std::string& prefix);

  const std::string& path() const { return table_.path(); }
  uint64_t fingerprint() const { return fingerprint_; }  // see leftovers.h
  const proto::BundleHeader& header() const { return header_; }

  // The entry is valid until the next call. `name` is the tensor's, for messages.
  const proto::BundleEntry* Find(std::string_view key, std::string_view name);
  void ForEach(const Visitor& visit);

  Layout LayoutOf(const proto::BundleEntry& entry, std::string_view name) const {
    return DecodeLayout(entry.dtype(), entry.shape(), entry.slices(), {name, path()});
  }

 private:
  proto::BundleEntry& ParseEntry(std::string_view value, std::string_view name);

  TableReader table_;
  uint64_t fingerprint_;
  proto::BundleHeader header_;
  proto::BundleEntry entry_;
};

}  // namespace checkpoint
