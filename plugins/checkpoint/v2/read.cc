// Restoring from a bundle.

#include "leftovers.h"
#include "v2/bundle.h"
#include "v2/index.h"
#include "v2/strings.h"
#include "v2/transfer.h"

namespace checkpoint {
namespace {

// Well below the usual limit of 1024 descriptors for a process.
constexpr size_t kMaxOpenShards = 64;

// Where an entry's bytes are.
struct Location {
  explicit Location(const proto::BundleEntry& entry)
      : shard(entry.shard()),
        masked_crc(entry.masked_crc()),
        offset(entry.offset()),
        size(entry.size()) {}

  int shard;
  uint32_t masked_crc;
  uint64_t offset;
  uint64_t size;
};

// A tensor to restore.
struct Target {
  std::string_view name;
  Layout stored;
  std::optional<Location> unsliced;
  Slice wanted;
  char* memory = nullptr;  // null if the bytes are only checked
};

// A stored slice that a target needs.
struct Source {
  const Target* target;
  const Slice* slice;
  Location location;
};

void SwapBytes(const Target& target) {
  const od_dtype dtype = target.stored.dtype;
  if (dtype == OD_STRING) return;
  const size_t width =
      od::SizeOf(dtype) / (dtype == OD_COMPLEX64 || dtype == OD_COMPLEX128 ? 2 : 1);
  char* const end = target.memory + CountOf(target.wanted) * od::SizeOf(dtype);
  for (char* at = target.memory; at != end; at += width) std::reverse(at, at + width);
}

class BundleReader final : public Reader {
 public:
  BundleReader(const od::Call& call, const std::string& prefix)
      : call_(call),
        prefix_(prefix),
        lock_(call, fs::FolderOf(prefix), od::Access::kRead),
        index_(call, prefix) {}

  std::vector<std::pair<std::string, Layout>> List() override {
    std::vector<std::pair<std::string, Layout>> tensors;
    index_.ForEach([&](std::string_view key, const proto::BundleEntry& entry) {
      if (!IsSliceKey(key)) tensors.emplace_back(key, index_.LayoutOf(entry, key));
    });
    return tensors;
  }

  void Restore(std::span<const RestoreRequest> requests) override {
    std::vector<Target> targets;
    targets.reserve(requests.size());
    for (const RestoreRequest& request : requests) targets.push_back(Find(request.name));
    std::vector<Source> sources;
    sources.reserve(requests.size());
    for (size_t i = 0; i < targets.size(); ++i) Select(requests[i], targets[i], sources);
    SortAndCheck(sources);
    // With all its files open, a restore need not hold up the next save.
    if (std::cmp_less_equal(index_.header().shard_count(), kMaxOpenShards)) lock_.Release();

    for (size_t i = 0; i < targets.size(); ++i) {
      targets[i].memory = Allocate(call_, requests[i], i, DimsOf(targets[i].wanted));
    }
    Read(sources);
    if (index_.header().is_big_endian()) std::ranges::for_each(targets, SwapBytes);
  }

  void Verify(std::string_view name) override {
    Target target = Find(name);
    std::vector<Source> sources;
    Select({name, "", target.stored.dtype}, target, sources);
    SortAndCheck(sources);
    Read(sources);
  }

 private:
  Target Find(std::string_view name) {
    const proto::BundleEntry* entry = index_.Find(name, name);
    if (entry == nullptr) {
      Subject{name, index_.path()}.Fail(OD_NOT_FOUND, "there is no such tensor");
    }
    return {name, index_.LayoutOf(*entry, name),
            entry->slices().empty() ? std::optional(Location(*entry)) : std::nullopt};
  }

  void Select(const RestoreRequest& request, Target& target, std::vector<Source>& sources) {
    const Subject subject{target.name, index_.path()};
    target.wanted = SelectSlice(target.stored, request, subject);
    if (target.unsliced) {
      sources.push_back({&target, target.stored.slices.data(), *target.unsliced});
      return;
    }
    for (const Slice& slice : target.stored.slices) {
      if (CommonCount(slice, target.wanted) == 0) continue;
      const proto::BundleEntry* entry = index_.Find(SliceKey(target.name, slice), target.name);
      if (entry == nullptr || entry->dtype() != target.stored.dtype ||
          !IsWhole(slice, index_.LayoutOf(*entry, target.name).shape)) {
        subject.Fail(OD_DATA_LOSS, "no entry fits its slice ", ToString(slice));
      }
      sources.push_back({&target, &slice, Location(*entry)});
    }
  }

  // Holds each shape against the size of its file, before anything of that shape is allocated.
  void SortAndCheck(std::vector<Source>& sources) {
    std::ranges::sort(sources, {}, [](const Source& source) {
      return std::pair(source.location.shard, source.location.offset);
    });
    for (const auto& [target, slice, location] : sources) {
      const uint64_t count = CountOf(*slice);
      const size_t width = od::SizeOf(target->stored.dtype);
      const bool fits = target->stored.dtype == OD_STRING
                            ? location.size >= count + sizeof(uint32_t)
                            : location.size % width == 0 && location.size / width == count;
      if (!fits) {
        Subject{target->name, index_.path()}.Fail(OD_DATA_LOSS, "its shape ", DimsOf(*slice),
                                                  " does not fit its ", location.size, " bytes");
      }
      if (shards_.size() > kMaxOpenShards) shards_.clear();
      const fs::File& file = Shard(location.shard, target->name);
      if (location.offset + location.size > file.size()) {
        Subject{target->name, file.path()}.Fail(OD_DATA_LOSS, "the file is cut short: it has ",
                                                file.size(), " bytes, and the tensor ends at byte ",
                                                location.offset + location.size);
      }
    }
  }

  void Read(std::span<const Source> sources) {
    while (!sources.empty()) {
      const auto end = std::ranges::find_if(sources, [&](const Source& source) {
        return std::cmp_greater_equal(source.location.shard - sources[0].location.shard,
                                      kMaxOpenShards);
      });
      if (shards_.size() > kMaxOpenShards) shards_.clear();
      ReadTogether({sources.begin(), end});
      sources = {end, sources.end()};
    }
  }

  void ReadTogether(std::span<const Source> sources) {
    Transfer transfer;
    for (const auto& [target, slice, location] : sources) {
      const fs::File& file = Shard(location.shard, target->name);
      const od_dtype dtype = target->stored.dtype;
      char* place = nullptr;
      if (const auto first = RunWithin(*slice, target->wanted);
          first && target->memory != nullptr) {
        place = target->memory + *first * od::SizeOf(dtype);
      }
      transfer.Add(file, location.offset, dtype == OD_STRING ? 0 : location.size, place);
    }
    const std::vector<Crc> checksums =
        transfer.Read(call_, [&](size_t range, uint64_t position, std::string_view bytes) {
          const Target& target = *sources[range].target;
          if (target.memory == nullptr) return;
          const size_t width = od::SizeOf(target.stored.dtype);
          CopyCommon(*sources[range].slice, position / width, bytes, target.wanted, target.memory,
                     width);
        });

    for (size_t i = 0; i < sources.size(); ++i) {
      const auto& [target, slice, location] = sources[i];
      const Crc crc = target->stored.dtype == OD_STRING ? ReadStrings(sources[i]) : checksums[i];
      if (crc.masked() != location.masked_crc) {
        Subject{target->name, shards_.at(location.shard).path()}.Fail(
            OD_DATA_LOSS, "its bytes do not match their checksum; the file is damaged, or belongs ",
            "to another save than ", index_.path());
      }
    }
  }

  Crc ReadStrings(const Source& source) const {
    const auto& [target, slice, location] = source;
    const fs::File& file = shards_.at(location.shard);
    // An output's strings must outlast the kernel.
    std::vector<char> unkept(target->memory == nullptr ? location.size : 0);
    const std::span<char> bytes = unkept.empty() ? call_.Scratch<char>(location.size) : unkept;
    file.Read(location.offset, bytes);

    std::vector<od::String> elements(CountOf(*slice));
    const Crc crc = ParseStrings({bytes.data(), bytes.size()}, elements,
                                 index_.header().is_big_endian(), {target->name, file.path()});
    if (target->memory != nullptr) {
      CopyCommon(*slice, 0, BytesOf(elements.data(), elements.size()), target->wanted,
                 target->memory, sizeof(od::String));
    }
    return crc;
  }

  const fs::File& Shard(int shard, std::string_view name) {
    if (const auto open = shards_.find(shard); open != shards_.end()) return open->second;
    try {
      const std::string path = DataPath(prefix_, shard, index_.header().shard_count());
      return shards_
          .emplace(shard, fs::File::Open(call_, LocateData(call_, path, index_.fingerprint())))
          .first->second;
    } catch (const od::Error& error) {
      Subject{name, index_.path()}.Fail(error.code(), error.what());
    }
  }

  const od::Call& call_;
  std::string prefix_;
  fs::FolderLock lock_;
  Index index_;
  std::map<int, fs::File> shards_;
};

}  // namespace

std::unique_ptr<Reader> ReadBundle(const od::Call& call, const std::string& prefix) {
  return std::make_unique<BundleReader>(call, prefix);
}

}  // namespace checkpoint
