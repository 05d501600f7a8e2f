// A lookup table, kept in a record: its keys and values in order of insertion, and a hash index.
// A removed entry keeps its row until the table is next compacted.
#pragma once

#include "drivers/rows.h"

namespace portable {

inline constexpr const char* kTableType = "table";

// The places of a table's record. That outlives a swap, so new ones go at the end.
enum TablePlace : uint8_t {
  kKeys,    // with spare rows at the end
  kValues,  // likewise
  kSlots,   // the index: open addressing, at most half full
  // Those of a DenseTable.
  kEmptyKey,
  kDeletedKey,
  kMaxLoad,
  kBuckets,
  kStepsTaken,
  kDeletedValues,
  kBucketOfRow,
  kBucketCounts,
  // How many rows hold removed entries. Empty if none does.
  kRemovedCount,
};

// Rows of keys, and as many rows of values.
struct Entries {
  const std::byte* keys;
  const std::byte* values;
  int64_t count;
};

// A view of a locked record.
class Table {
 public:
  struct Spec {
    od_dtype key_dtype;
    od_dtype value_dtype;
    int64_t key_length;    // of keys that are vectors; else -1
    int64_t value_length;  // likewise
    bool is_mutable;

    friend bool operator==(const Spec&, const Spec&) = default;
  };

  // Makes `record` an empty table, unless it is one already. The specs must then agree.
  static Table Create(od::Call& call, od::Record record, const Spec& spec);
  // The table of input 0.
  static Table Lock(od::Call& call, od::Access access);

  od::Record record() const { return record_; }
  const Spec& spec() const { return state_.spec; }
  std::string_view name() const { return record_.name(); }
  int64_t size() const { return state_.rows - removed_; }
  int64_t capacity() const { return record_.Read(kKeys).dim(0); }
  bool is_initialized() const { return state_.is_initialized; }
  od::DimVector key_dims() const { return Shape(spec().key_length); }
  od::DimVector value_dims() const { return Shape(spec().value_length); }
  int64_t key_bytes() const { return od::Product(key_dims()) * od::SizeOf(spec().key_dtype); }
  int64_t value_bytes() const { return od::Product(value_dims()) * od::SizeOf(spec().value_dtype); }
  // All rows in use, with those of removed entries.
  Entries entries() const;
  // The rows of the entries that are not removed, in order.
  std::span<const int64_t> LiveRows() const;
  bool SameKeys(const std::byte* a, const std::byte* b) const;

  // For each key, its row among the entries or -1.
  std::span<int64_t> Find(const std::byte* keys, int64_t count) const;
  // Of two entries with one key, the later stays. At the memory limit, only the first may get in.
  void Insert(const Entries& more);
  // The other entries keep their rows.
  void Remove(const std::byte* keys, int64_t count);
  // Whether there is no room for `more` entries, or most rows hold removed ones.
  bool NeedsCompaction(int64_t more) const;
  // Moves the LiveRows to the front, and makes room for `more` entries.
  void Compact(int64_t more);
  int64_t CompactedCapacity(int64_t more) const { return 2 * size() + more; }
  // Sets all entries. A table that is not mutable takes no key with two values, and no entries but
  // those that it already has. `file` is the one whose lines they are, if any.
  void Replace(const Entries& fresh, std::string_view file = "");

 private:
  struct State {
    Spec spec;
    int64_t rows;
    bool is_initialized;
  };

  Table(od::Call& call, od::Record record);
  static od::DimVector Shape(int64_t length) {
    return length < 0 ? od::DimVector() : od::DimVector{length};
  }
  // Empties the table, and gives it room for `capacity` entries.
  void Reset(int64_t capacity);
  // Reset and then Add, but a table for which there is too little memory stays as it was.
  void Rebuild(int64_t capacity, const Entries& entries);
  // There must be room.
  void Add(const Entries& more);
  void RequireValues(const Entries& wanted, std::string_view problem, std::string_view file) const;

  od::Call& call_;
  od::Record record_;
  State state_{};
  int64_t removed_ = 0;
};

}  // namespace portable
