// Merging bundles. Only the index is rewritten: data files keep their bytes.

#include <set>

#include "leftovers.h"
#include "transaction.h"
#include "v2/bundle.h"
#include "v2/index.h"

namespace checkpoint {
namespace {

class Merger {
 public:
  Merger(const od::Call& call, bool keeps_inputs) : call_(call), keeps_inputs_(keeps_inputs) {}

  bool empty() const { return !header_; }

  // Checks an input, and changes nothing on disk.
  void Add(const std::string& prefix) {
    Index index(call_, prefix);
    AddHeader(index);
    od::Require(old_indexes_.emplace(fs::Canonical(index.path()), index.fingerprint()).second,
                prefix, " is among the inputs twice");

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
      if (is_new)
        shards_.push_back({DataPath(prefix, entry.shard(), shard_count), index.fingerprint()});
      uint64_t& needed = shards_[shard->second].needed_size;
      needed = std::max(needed, static_cast<uint64_t>(entry.offset()) + entry.size());
      entry.set_shard(shard->second);
      entries_.emplace(key, entry);
    });

    if (keeps_inputs_) return;
    // A header may state any count, so unused files are sought only among as many as could exist.
    for (int shard = 0; shard < shard_count; ++shard) {
      const std::string path = DataPath(prefix, shard, shard_count);
      if (!new_shards.contains(shard) && fs::KindOf(path) == fs::Kind::kAbsent) break;
      AddOldData(path, index);
    }
    for (const auto& [old_shard, shard] : new_shards) AddOldData(shards_[shard].path, index);
  }

  void Finish(const std::string& destination) {
    for (const auto& [name, layout] : layouts_) {
      layout.RequireDisjoint(OD_INVALID_ARGUMENT, {name, destination});
    }
    const int shard_count = static_cast<int>(shards_.size());
    header_->set_shard_count(shard_count);
    IndexEntries entries;
    for (const auto& [key, entry] : entries_) entries.emplace_back(key, entry.SerializeAsString());

    Transaction transaction(call_, IndexPath(destination), Transaction::Folder::kMake);
    WriteIndex(transaction.CreateHead(), *header_, std::move(entries));
    for (int shard = 0; shard < shard_count; ++shard) {
      const std::string path = DataPath(destination, shard, shard_count);
      Adopt(transaction, shards_[shard], path);
      old_data_.erase(fs::Canonical(path));
    }
    for (const auto& [path, fingerprint] : old_indexes_) {
      RequireUnchanged(FindFingerprint(call_, path) == fingerprint, path);
    }
    old_indexes_.erase(fs::Canonical(IndexPath(destination)));
    transaction.Commit();

    if (keeps_inputs_) return;
    for (const auto& [path, fingerprint] : old_indexes_) fs::TryRemove(call_, path);
    for (const std::string& path : old_data_) fs::TryRemove(call_, path);
  }

 private:
  struct Shard {
    std::string path;
    uint64_t fingerprint;  // of its index
    uint64_t needed_size = 0;
  };

  void AddOldData(const std::string& path, const Index& index) {
    fs::RequireWritable(call_, path);
    old_data_.insert({fs::Canonical(path), AliasPath(fs::Canonical(path), index.fingerprint())});
  }

  void Adopt(Transaction& transaction, const Shard& shard, const std::string& path) const {
    const std::string source = LocateData(call_, shard.path, shard.fingerprint);
    if (const uint64_t size = fs::File::Open(call_, source).size(); size < shard.needed_size) {
      od::Fail(OD_DATA_LOSS, source, " is cut short: it has ", size, " of ", shard.needed_size,
               " bytes");
    }
    if (keeps_inputs_) {
      transaction.CopyData(source, path);
    } else {
      transaction.AdoptData(source, path);
    }
    RequireUnchanged(LocateData(call_, shard.path, shard.fingerprint) == source, source);
  }

  static void RequireUnchanged(bool is_unchanged, const std::string& path) {
    if (!is_unchanged) od::Fail(OD_ABORTED, path, " was replaced during the merge; try again");
  }

  void AddHeader(const Index& index) {
    const proto::BundleHeader& header = index.header();
    if (!header_) header_ = header;
    od::Require(header.is_big_endian() == header_->is_big_endian() &&
                    header.version().SerializeAsString() == header_->version().SerializeAsString(),
                index.path(), " differs from the earlier inputs in byte order or format version");
  }

  const od::Call& call_;
  bool keeps_inputs_;
  std::optional<proto::BundleHeader> header_;
  std::map<std::string, proto::BundleEntry, std::less<>> entries_;
  std::map<std::string, Layout> layouts_;
  std::vector<Shard> shards_;  // by their new numbers
  // Canonical paths of the inputs' files, which go once the merged bundle is on disk.
  std::map<std::string, uint64_t> old_indexes_;  // with their fingerprints
  std::set<std::string> old_data_;
};

}  // namespace

void MergeBundles(const od::Call& call, const std::vector<std::string>& inputs,
                  const std::string& destination, const MergeOptions& options) {
  Merger merger(call, options.keep_inputs);
  for (const std::string& input : inputs) {
    if (!options.keep_inputs) fs::RequireWritable(call, IndexPath(input));
    call.CheckFileAccess(IndexPath(input), od::Access::kRead);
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
  for (const std::string& input : inputs) fs::TryRemoveFolder(call, fs::FolderOf(input));
}

}  // namespace checkpoint
