// TensorFlow's search for a key starts at the low bits of its hash, and goes on in steps of 1, 2, 3
// and so on until it meets a free bucket. With a power of two of buckets, that visits each once. A
// removed key leaves a mark, which searches pass over and a new key may take.
//
// Of the record's places,
// - kBuckets is empty while all buckets change, so that it is made anew if that runs out of memory;
// - kStepsTaken has a Search for each bucket, without which keys that share their low bits would
//   take quadratic time;
// - kDeletedValues has the value that each deleted bucket had, and is empty if none is deleted.
#include "state/dense_table.h"

#include "drivers/murmur.h"

namespace portable {
namespace {

// How many steps of a search from a bucket are known to meet entries. Any removal outdates it.
struct Search {
  int64_t steps;
  int64_t removals;  // at the time
};

// The elements of kBucketCounts.
constexpr int64_t kFreeBuckets = 0;
constexpr int64_t kRemovals = 1;

// The marks of buckets without an entry.
constexpr int32_t kFree = -1;
constexpr int32_t kDeleted = -2;

bool IsBucketCount(int64_t count) { return count >= 4 && std::has_single_bit<uint64_t>(count); }

// An integer is its own hash. TensorFlow has no keys but these and strings.
uint64_t HashElement(od_dtype dtype, const std::byte* element) {
  switch (dtype) {
    case OD_INT32: return int64_t{*reinterpret_cast<const int32_t*>(element)};
    case OD_INT64: return *reinterpret_cast<const int64_t*>(element);
    case OD_STRING: return Murmur(reinterpret_cast<const od::String*>(element)->view());
    default: return Murmur({reinterpret_cast<const char*>(element), od::SizeOf(dtype)});
  }
}

// How far a search is from its start after that many steps, before it wraps around.
uint64_t Distance(uint64_t steps) { return steps * (steps + 1) / 2; }

}  // namespace

DenseTable::Options::Options(const od::Node& node)
    : first_bucket_count(node.Int("initial_num_buckets")), max_load(node.Float("max_load_factor")) {
  od::Require(IsBucketCount(first_bucket_count),
              "initial_num_buckets must be a power of two, and at least 4, but is ",
              first_bucket_count);
  od::Require(max_load > 0 && max_load < 1, "max_load_factor must lie between 0 and 1, but is ",
              max_load);
}

void DenseTable::Create(od::Call& call, Table& table, const Options& options,
                        std::span<const od::Tensor> reserved) {
  od::Require(reserved.size() == 1 || !table.SameKeys(reserved[0].bytes(), reserved[1].bytes()),
              "empty_key and deleted_key must differ");
  const od::Record record = table.record();
  for (size_t i = 0; i < reserved.size(); ++i) record.Store(kEmptyKey + i, reserved[i]);
  if (record.Find(kBuckets)) return;
  *MutableElements<float>(record.Allocate(kMaxLoad, OD_FLOAT32, {})) = options.max_load;
  const DenseTable dense(call, table);
  dense.Rehash(dense.GrownCount(options.first_bucket_count, table.size()), table.LiveRows());
}

std::optional<DenseTable> DenseTable::Of(od::Call& call, Table& table) {
  if (!table.record().Find(kEmptyKey)) return std::nullopt;
  return DenseTable(call, table);
}

void DenseTable::Insert(const Entries& more) const {
  for (int64_t i = 0, width = table_.key_bytes(); i < more.count; ++i) {
    od::Require(!IsReserved(more.keys + i * width), "key ", i,
                " is the table's empty_key or deleted_key");
  }
  const int64_t count = GrownCount(std::ssize(buckets()), table_.size() + more.count);
  if (count > std::ssize(buckets())) RehashInOrder(count);
  MakeRoom(more.count);

  const int64_t first_new = table_.entries().count;
  const std::span<int64_t> new_rows = Iota(call_, more.count);
  for (int64_t& row : new_rows) row += first_new;
  const auto place_new_rows = [&] { Place(new_rows.first(table_.entries().count - first_new)); };
  try {
    table_.Insert(more);
  } catch (...) {
    place_new_rows();
    throw;
  }
  place_new_rows();

  // TensorFlow's search for an absent key fails where deleted buckets have taken all free ones.
  if (Elements<int64_t>(record_.Read(kBucketCounts))[kFreeBuckets] == 0) RehashInOrder(count);
}

void DenseTable::Remove(const std::byte* keys, int64_t count) const {
  const std::span<int64_t> found = table_.Find(keys, count);
  const std::span rows(found.begin(), std::remove(found.begin(), found.end(), -1));
  if (rows.empty()) return;

  // All that can fail comes before the entries go.
  const int64_t width = table_.value_bytes();
  if (!record_.Find(kDeletedValues)) {
    const od::MutableTensor zeros =
        record_.Allocate(kDeletedValues, table_.spec().value_dtype,
                         JoinDims(Sizes(buckets().size()), table_.value_dims()));
    ZeroBytes(call_, zeros.mutable_bytes(), std::ssize(buckets()) * width);
  }
  const od::In<int64_t> bucket_of = record_.Read(kBucketOfRow);
  const RowWriter deleted_values(record_, kDeletedValues, width);
  const std::byte* values = table_.entries().values;
  for (const int64_t row : rows) deleted_values.Set(bucket_of[row], values + row * width);
  const od::Out<int32_t> marks = record_.Write(kBuckets);
  const od::Out<int64_t> counts = record_.Write(kBucketCounts);

  table_.Remove(keys, count);
  for (const int64_t row : rows) marks[bucket_of[row]] = kDeleted;
  ++counts[kRemovals];
  MakeRoom(0);
}

void DenseTable::MakeRoom(int64_t more) const {
  if (!table_.NeedsCompaction(more)) return;
  const std::span<const int64_t> rows = table_.LiveRows();
  const od::Out<int32_t> marks = record_.Write(kBuckets);
  const od::In<int64_t> old_bucket_of = record_.Read(kBucketOfRow);
  const od::Out<int64_t> bucket_of =
      call_.Temporary(OD_INT64, Sizes(table_.CompactedCapacity(more)));
  table_.Compact(more);
  for (int32_t row = 0; row < std::ssize(rows); ++row) {
    bucket_of[row] = old_bucket_of[rows[row]];
    marks[bucket_of[row]] = row;
  }
  record_.Store(kBucketOfRow, bucket_of);
}

void DenseTable::Import(const Entries& imported, od::Tensor values) const {
  const int64_t width = table_.key_bytes();
  const std::span<int32_t> marks = call_.Scratch<int32_t>(imported.count);
  std::span<int64_t> positions = call_.Scratch<int64_t>(imported.count);
  int64_t count = 0;
  for (int64_t at = 0; at < imported.count; ++at) {
    const std::byte* key = imported.keys + at * width;
    if (IsKey(kEmptyKey, key)) {
      marks[at] = kFree;
    } else if (IsKey(kDeletedKey, key)) {
      marks[at] = kDeleted;
    } else {
      marks[at] = static_cast<int32_t>(count);
      positions[count++] = at;
    }
  }
  positions = positions.first(count);
  const auto replace_entries = [&] {
    std::byte* keys = call_.Scratch<std::byte>(count * width).data();
    std::byte* picked = call_.Scratch<std::byte>(count * table_.value_bytes()).data();
    PickRows(call_, imported.keys, positions, width, keys);
    PickRows(call_, imported.values, positions, table_.value_bytes(), picked);
    table_.Replace({keys, picked, count});
  };
  const int64_t old_bucket_count = std::ssize(buckets());
  record_.Clear(kBuckets);
  replace_entries();

  // Buckets are never all taken. Plain entries are what opdock 0.1 exported.
  const bool are_buckets = IsBucketCount(imported.count) && count < imported.count;
  if (!are_buckets) {
    Rehash(GrownCount(old_bucket_count, table_.size()), Iota(call_, table_.size()));
  } else if (table_.size() < count) {
    PutNewestLast(imported, positions);
    replace_entries();
    Rehash(imported.count, Iota(call_, table_.size()));
  } else {
    SetBuckets(marks);
    record_.Clear(kDeletedValues);
    if (std::ranges::count(marks, kDeleted) > 0) record_.Store(kDeletedValues, values);
  }
}

void DenseTable::Export() const {
  const std::span<const int32_t> marks = buckets();
  const int64_t count = std::ssize(marks);
  const od::MutableTensor keys = call_.Output(0, Sizes(count, od::Product(table_.key_dims())));
  const od::MutableTensor values =
      ZeroOutput(call_, 1, Sizes(count, od::Product(table_.value_dims())));
  const int64_t key_width = table_.key_bytes();
  const int64_t value_width = table_.value_bytes();
  const Entries entries = table_.entries();
  const std::byte* empty_key = record_.Read(kEmptyKey).bytes();
  for (int64_t at = 0; at < count; ++at) {
    std::byte* key = keys.mutable_bytes() + at * key_width;
    std::byte* value = values.mutable_bytes() + at * value_width;
    if (marks[at] == kFree) {
      std::copy_n(empty_key, key_width, key);
    } else if (marks[at] == kDeleted) {
      std::copy_n(record_.Read(kDeletedKey).bytes(), key_width, key);
      std::copy_n(record_.Read(kDeletedValues).bytes() + at * value_width, value_width, value);
    } else {
      std::copy_n(entries.keys + marks[at] * key_width, key_width, key);
      std::copy_n(entries.values + marks[at] * value_width, value_width, value);
    }
  }
}

bool DenseTable::IsKey(int64_t place, const std::byte* key) const {
  const std::optional<od::Tensor> reserved = record_.Find(place);
  return reserved && table_.SameKeys(reserved->bytes(), key);
}

bool DenseTable::IsReserved(const std::byte* key) const {
  return IsKey(kEmptyKey, key) || IsKey(kDeletedKey, key);
}

uint64_t DenseTable::Hash(const std::byte* key) const {
  const Table::Spec& spec = table_.spec();
  if (spec.key_length <= 1) return HashElement(spec.key_dtype, key);
  uint64_t hash = 0;
  for (int64_t i = 0; i < spec.key_length; ++i) {
    const uint64_t next = HashElement(spec.key_dtype, key + i * od::SizeOf(spec.key_dtype));
    hash ^= next + 0x9e3779b97f4a7800U + (hash << 10U) + (hash >> 4U);
  }
  return hash;
}

std::span<const int32_t> DenseTable::buckets() const {
  const od::Tensor marks = record_.Read(kBuckets);
  return {Elements<int32_t>(marks), static_cast<size_t>(marks.size())};
}

int64_t DenseTable::GrownCount(int64_t count, int64_t entries) const {
  const float max_load = *Elements<float>(record_.Read(kMaxLoad));
  while (static_cast<float>(entries) > static_cast<float>(count) * max_load)
    count = CheckedMultiply(count, 2);
  return count;
}

void DenseTable::SetBuckets(std::span<const int32_t> buckets) const {
  record_.Clear(kBuckets);
  const od::Out<int64_t> searches =
      record_.Allocate(kStepsTaken, OD_INT64, Sizes(buckets.size(), 2));
  const od::Out<int64_t> bucket_of =
      record_.Allocate(kBucketOfRow, OD_INT64, Sizes(table_.capacity()));
  const od::Out<int64_t> counts = record_.Allocate(kBucketCounts, OD_INT64, Sizes(2));
  const od::Out<int32_t> marks = record_.Allocate(kBuckets, OD_INT32, Sizes(buckets.size()));
  counts[kFreeBuckets] = std::ranges::count(buckets, kFree);
  counts[kRemovals] = 0;
  std::ranges::copy(buckets, marks.begin());
  std::ranges::fill(searches, 0);
  for (int64_t at = 0; at < marks.size(); ++at) {
    if (marks[at] >= 0) bucket_of[marks[at]] = at;
  }
}

void DenseTable::Rehash(int64_t count, std::span<const int64_t> rows) const {
  const std::span<int32_t> all_free = call_.Scratch<int32_t>(count);
  std::ranges::fill(all_free, kFree);
  SetBuckets(all_free);
  record_.Clear(kDeletedValues);
  Place(rows);
}

// Like TensorFlow, this moves the entries in the order of their old buckets.
void DenseTable::RehashInOrder(int64_t count) const {
  const std::span<int64_t> rows = call_.Scratch<int64_t>(table_.size());
  std::ranges::copy_if(buckets(), rows.begin(), [](int32_t row) { return row >= 0; });
  Rehash(count, rows);
}

void DenseTable::Place(std::span<const int64_t> rows) const {
  const od::Out<int32_t> marks = record_.Write(kBuckets);
  auto* searches = MutableElements<Search>(record_.Write(kStepsTaken));
  const od::Out<int64_t> bucket_of = record_.Write(kBucketOfRow);
  const od::Out<int64_t> counts = record_.Write(kBucketCounts);
  const uint64_t mask = marks.size() - 1;
  const std::byte* keys = table_.entries().keys;
  const int64_t width = table_.key_bytes();
  for (const int64_t row : rows) {
    const uint64_t start = Hash(keys + row * width) & mask;
    Search& search = searches[start];
    if (search.removals != counts[kRemovals]) search = {0, counts[kRemovals]};
    while (marks[(start + Distance(search.steps)) & mask] >= 0) ++search.steps;
    const auto at = static_cast<int64_t>((start + Distance(search.steps)) & mask);
    if (marks[at] == kFree) --counts[kFreeBuckets];
    marks[at] = static_cast<int32_t>(row);
    bucket_of[row] = at;
  }
}

// TensorFlow can hold a key twice: it puts a key into the first deleted bucket that it meets,
// though the key may lie further on. The one that a search meets first is thus the newer.
void DenseTable::PutNewestLast(const Entries& imported, std::span<int64_t> positions) const {
  const uint64_t mask = imported.count - 1;
  const std::span<int64_t> steps_for_distance = call_.Scratch<int64_t>(imported.count);
  for (int64_t steps = 0; steps < imported.count; ++steps)
    steps_for_distance[Distance(steps) & mask] = steps;

  const int64_t width = table_.key_bytes();
  std::ranges::sort(positions, std::greater(), [&](int64_t at) {
    return steps_for_distance[(at - Hash(imported.keys + at * width)) & mask];
  });
}

}  // namespace portable
