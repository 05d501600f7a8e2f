// Merging bundles. Only the index is rewritten: data files change their names, not their bytes.

#include <set>

#include "transaction.h"
#include "v2/bundle.h"
#include "v2/index.h"

namespace checkpoint {
namespace {

class Merger {
 public:
  bool empty() const { return !header_; }

  // Checks an input, and changes nothing on disk.
  void Add(const std::string& prefix) {
    Index index(prefix);
    AddHeader(index);
    od::Require(old_indexes_.insert(fs::Canonical(index.path())).second, prefix,
                " is among the inputs twice");

    const int shard_count = index.header().shard_count();
    std::map<int, int> new_shards;
    index.ForEach([&](std::string_view key, proto::BundleEntry& entry) {
      const Subject subject{key, index.path()};
      if (!IsSliceKey(key)) {
        layouts_[std::string(key)].Add(index.LayoutOf(entry, key), OD_INVALID_ARGUMENT, subject);
      }
      if (const auto known = entries_.find(key); known != entries_.end()) {
        // Slices that come twice are reported, by their tensor's name, as overlapping.
        if (IsSliceKey(key)) return;
        if (known->second.slices().empty() || entry.slices().empty()) {
          subject.Fail(OD_INVALID_ARGUMENT, "an earlier input has it too");
        }
        known->second.mutable_slices()->MergeFrom(entry.slices());
        return;
      }
      const auto [shard, is_new] = new_shards.emplace(entry.shard(), shards_.size());
      if (is_new) shards_.push_back({DataPath(prefix, entry.shard(), shard_count)});
      uint64_t& needed = shards_[shard->second].needed_size;
      needed = std::max(needed, static_cast<uint64_t>(entry.offset()) + entry.size());
      entry.set_shard(shard->second);
      entries_.emplace(key, entry);
    });

    // A header may state any count, so unused files are sought only among as many as could exist.
    for (int shard = 0; shard < shard_count; ++shard) {
      const std::string path = DataPath(prefix, shard, shard_count);
      if (!new_shards.contains(shard) && fs::KindOf(path) == fs::Kind::kAbsent) break;
      old_data_.insert(fs::Canonical(path));
    }
    for (const auto& [old_shard, shard] : new_shards)
      old_data_.insert(fs::Canonical(shards_[shard].path));
  }

  void Finish(const std::string& destination) {
    for (const auto& [name, layout] : layouts_) {
      layout.RequireDisjoint(OD_INVALID_ARGUMENT, {name, destination});
    }
    for (const auto& [path, needed_size] : shards_) {
      if (const uint64_t size = fs::File::Open(path).size(); size < needed_size) {
        od::Fail(OD_DATA_LOSS, path, " is cut short: it has ", size, " of ", needed_size, " bytes");
      }
    }
    const int shard_count = static_cast<int>(shards_.size());
    header_->set_shard_count(shard_count);
    IndexEntries entries;
    for (const auto& [key, entry] : entries_) entries.emplace_back(key, entry.SerializeAsString());

    Transaction transaction(fs::FolderOf(destination));
    transaction.MakeFolder();
    for (int shard = 0; shard < shard_count; ++shard) {
      const std::string path = DataPath(destination, shard, shard_count);
      transaction.Adopt(shards_[shard].path, path);
      old_data_.erase(fs::Canonical(path));
    }
    WriteIndex(transaction.Create(IndexPath(destination)), *header_, std::move(entries));
    old_indexes_.erase(fs::Canonical(IndexPath(destination)));
    transaction.Commit();

    std::ranges::for_each(old_indexes_, fs::TryRemove);
    std::ranges::for_each(old_data_, fs::TryRemove);
  }

 private:
  struct Shard {
    std::string path;
    uint64_t needed_size = 0;
  };

  void AddHeader(const Index& index) {
    const proto::BundleHeader& header = index.header();
    if (!header_) header_ = header;
    od::Require(header.is_big_endian() == header_->is_big_endian() &&
                    header.version().SerializeAsString() == header_->version().SerializeAsString(),
                index.path(), " differs from the earlier inputs in byte order or format version");
  }

  std::optional<proto::BundleHeader> header_;
  std::map<std::string, proto::BundleEntry, std::less<>> entries_;
  std::map<std::string, Layout> layouts_;
  std::vector<Shard> shards_;  // by their new numbers
  // Canonical paths of the inputs' files, which go once the merged bundle is on disk.
  std::set<std::string> old_indexes_;
  std::set<std::string> old_data_;
};

}  // namespace

void MergeBundles(const std::vector<std::string>& inputs, const std::string& destination,
                  const MergeOptions& options) {
  Merger merger;
  for (const std::string& input : inputs) {
    if (HasIndex(input)) {
      merger.Add(input);
      continue;
    }
    RequirePrefix(input);
    od::Require(options.allow_missing, "cannot merge ", input, ": ", IndexPath(input),
                " does not exist");
  }
  od::Require(!merger.empty(), "there is no input to merge into ", destination);
  merger.Finish(destination);

  if (!options.delete_old_folders) return;
  for (const std::string& input : inputs) fs::TryRemoveFolder(fs::FolderOf(input));
}

}  // namespace checkpoint
