// TensorFlow's search for a key starts at the low bits of its hash, and goes on in steps of 1, 2, 3
// and so on until it meets a free bucket. With a power of two of buckets, that visits each once. A
// removed key leaves a mark, which searches pass over and a new key may take.
#include "state/dense_table.h"

#include "drivers/murmur.h"

namespace portable {
namespace {

// The record's places, after those of the table.
constexpr int64_t kEmptyKey = Table::kPlaceCount;
constexpr int64_t kDeletedKey = kEmptyKey + 1;
constexpr int64_t kMaxLoad = kEmptyKey + 2;
// Empty while the entries' rows change, so that it is made anew if that runs out of memory.
constexpr int64_t kBuckets = kEmptyKey + 3;
// For each bucket, how many steps of a search from there are known to meet entries. Without this,
// keys that share their low bits would take quadratic time.
constexpr int64_t kStepsTaken = kEmptyKey + 4;
// For each deleted bucket, the value that it had. Empty if none is deleted.
constexpr int64_t kDeletedValues = kEmptyKey + 5;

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
  dense.Rehash(dense.GrownCount(options.first_bucket_count, table.size()),
               Iota(call, table.size()));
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
  const int64_t old_size = table_.size();
  const int64_t count = GrownCount(std::ssize(buckets()), old_size + more.count);
  if (count > std::ssize(buckets())) RehashInOrder(count);

  const std::span<int64_t> new_rows = Iota(call_, more.count);
  for (int64_t& row : new_rows) row += old_size;
  table_.Insert(more);
  Place(new_rows.first(table_.size() - old_size));

  // TensorFlow's search for an absent key fails where deleted buckets have taken all free ones.
  if (record_.Find(kDeletedValues) && std::ranges::find(buckets(), kFree) == buckets().end())
    RehashInOrder(count);
}

void DenseTable::Remove(const std::byte* keys, int64_t count) const {
  // The entries that stay move up, in order.
  const std::span<int32_t> new_rows = ZeroScratch<int32_t>(call_, table_.size());
  for (const int64_t row : table_.Find(keys, count)) {
    if (row >= 0) new_rows[row] = kDeleted;
  }
  int32_t staying = 0;
  for (int32_t& row : new_rows) {
    if (row != kDeleted) row = staying++;
  }
  if (staying == table_.size()) return;

  const int64_t bucket_count = std::ssize(buckets());
  const int64_t width = table_.value_bytes();
  if (!record_.Find(kDeletedValues)) {
    const od::MutableTensor zeros =
        record_.Allocate(kDeletedValues, table_.spec().value_dtype,
                         JoinDims(Sizes(bucket_count), table_.value_dims()));
    ZeroBytes(call_, zeros.mutable_bytes(), bucket_count * width);
  }
  std::byte* deleted_values = record_.Write(kDeletedValues).mutable_bytes();
  const std::span<int32_t> after = call_.Scratch<int32_t>(bucket_count);
  std::ranges::copy(buckets(), after.begin());
  const std::span<int64_t> removed_rows = call_.Scratch<int64_t>(table_.size() - staying);
  const std::span<int64_t> positions = call_.Scratch<int64_t>(removed_rows.size());
  for (int64_t at = 0, found = 0; at < bucket_count; ++at) {
    const int32_t row = after[at];
    if (row < 0) continue;
    after[at] = new_rows[row];
    if (after[at] != kDeleted) continue;
    removed_rows[found] = row;
    positions[found++] = at;
  }
  PlaceRows(table_.Detach(removed_rows).values, positions, width, deleted_values);
  record_.Clear(kBuckets);
  table_.Remove(keys, count);
  SetBuckets(after);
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
  const od::Out<uint32_t> steps = record_.Allocate(kStepsTaken, OD_UINT32, Sizes(buckets.size()));
  std::ranges::fill(steps, 0);
  const od::Out<int32_t> marks = record_.Allocate(kBuckets, OD_INT32, Sizes(buckets.size()));
  std::ranges::copy(buckets, marks.begin());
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
  const od::Out<uint32_t> steps_taken = record_.Write(kStepsTaken);
  const uint64_t mask = marks.size() - 1;
  const std::byte* keys = table_.entries().keys;
  const int64_t width = table_.key_bytes();
  for (const int64_t row : rows) {
    const uint64_t start = Hash(keys + row * width) & mask;
    uint32_t& steps = steps_taken[start];
    while (marks[(start + Distance(steps)) & mask] >= 0) ++steps;
    marks[(start + Distance(steps)) & mask] = static_cast<int32_t>(row);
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
