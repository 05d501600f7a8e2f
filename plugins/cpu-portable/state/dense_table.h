// A table that also keeps track of the buckets in which TensorFlow would hold its entries, for its
// exports. TensorFlow takes an import for its own buckets and does not hash it again, so each key
// must lie where TensorFlow looks for it. Lookups do not use the buckets.
#pragma once

#include "state/table.h"

namespace portable {

// A view of a locked record.
class DenseTable {
 public:
  struct Options {
    // From the attributes of a node that opens a dense table.
    explicit Options(const od::Node& node);

    int64_t first_bucket_count;
    float max_load;
  };

  // Makes `table` dense, unless it is already. `reserved` is the key that marks a free bucket, and
  // in later versions of the op also the one that marks a deleted entry.
  static void Create(od::Call& call, Table& table, const Options& options,
                     std::span<const od::Tensor> reserved);
  // Nothing if the table is not dense.
  static std::optional<DenseTable> Of(od::Call& call, Table& table);

  void Insert(const Entries& more) const;
  void Remove(const std::byte* keys, int64_t count) const;
  // Takes buckets, or plain entries. `values` is the tensor that the entries' values lie in.
  void Import(const Entries& imported, od::Tensor values) const;
  // Outputs the buckets' keys and values. Both are matrices, even if a key or value is a scalar.
  void Export() const;

 private:
  DenseTable(od::Call& call, Table& table) : call_(call), table_(table), record_(table.record()) {}

  bool IsKey(int64_t place, const std::byte* key) const;
  bool IsReserved(const std::byte* key) const;
  uint64_t Hash(const std::byte* key) const;

  // For each bucket, the row of its entry, or a negative mark.
  std::span<const int32_t> buckets() const;
  // `count`, doubled as often as TensorFlow would to hold that many entries.
  int64_t GrownCount(int64_t count, int64_t entries) const;
  void SetBuckets(std::span<const int32_t> buckets) const;
  // Starts anew with `count` buckets, and puts the table's `rows` into them in this order.
  void Rehash(int64_t count, std::span<const int64_t> rows) const;
  void Place(std::span<const int64_t> rows) const;
  void RehashInOrder(int64_t count) const;
  // Compacts the table if it needs that, and lets the buckets follow their entries.
  void MakeRoom(int64_t more) const;
  // Sorts some buckets of an import so that of two with one key, the newer comes last.
  void PutNewestLast(const Entries& imported, std::span<int64_t> positions) const;

  od::Call& call_;
  Table& table_;
  od::Record record_;
};

}  // namespace portable
