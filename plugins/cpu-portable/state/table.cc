#include "state/table.h"

#include <farmhash.h>

namespace portable {
namespace {

struct Slot {
  uint32_t tag;    // the hash's low half, which spares most comparisons of keys
  uint32_t entry;  // 1 + its row; 0 if the slot is free; or kRemoved
};
// Searches pass over such a slot, and a new key may take it.
constexpr uint32_t kRemoved = std::numeric_limits<uint32_t>::max();
constexpr int64_t kMostEntries = std::numeric_limits<int32_t>::max();

// -1 for a slot without an entry.
int64_t RowOf(Slot slot) { return slot.entry == kRemoved ? -1 : int64_t{slot.entry} - 1; }

// Rows of one dtype and length, compared by their strings or else by their bits.
class Rows {
 public:
  Rows(od_dtype dtype, int64_t bytes) : is_text_(dtype == OD_STRING), bytes_(bytes) {}

  // The index outlives a swap, so this may never change from one build to the next.
  uint64_t Hash(const std::byte* row) const {
    constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    uint64_t hash = 0;
    if (is_text_) {
      for (const od::String text : Texts(row))
        hash = hash * kGoldenRatio + util::Fingerprint64(text.view());
    } else if (bytes_ == sizeof hash) {
      std::memcpy(&hash, row, sizeof hash);
      hash = (hash ^ hash >> 32U) * kGoldenRatio;
    } else {
      hash = util::Fingerprint64(reinterpret_cast<const char*>(row), bytes_);
    }
    return hash;
  }
  bool Equal(const std::byte* a, const std::byte* b) const {
    if (is_text_) return std::ranges::equal(Texts(a), Texts(b));
    return bytes_ == sizeof(int64_t) ? std::memcmp(a, b, sizeof(int64_t)) == 0
                                     : std::equal(a, a + bytes_, b);
  }

  // The slot that holds `key`, or else the first that it could take.
  template <class SlotType>
  SlotType& Probe(std::span<SlotType> slots, const std::byte* keys, const std::byte* key,
                  uint64_t hash) const {
    SlotType* vacated = nullptr;
    for (size_t at = hash >> (64 - std::countr_zero(slots.size()));; ++at) {
      SlotType& slot = slots[at & (slots.size() - 1)];
      if (slot.entry == 0) return vacated != nullptr ? *vacated : slot;
      if (slot.entry == kRemoved) {
        if (vacated == nullptr) vacated = &slot;
      } else if (slot.tag == static_cast<uint32_t>(hash) &&
                 Equal(keys + RowOf(slot) * bytes_, key)) {
        return slot;
      }
    }
  }

 private:
  std::span<const od::String> Texts(const std::byte* row) const {
    return {reinterpret_cast<const od::String*>(row), bytes_ / sizeof(od::String)};
  }

  bool is_text_;
  int64_t bytes_;
};

const std::byte* CopyRows(od::Call& call, od::Tensor source, std::span<const int64_t> rows) {
  std::byte* copy = call.Scratch<std::byte>(rows.size() * RowBytes(source)).data();
  PickRows(call, source.bytes(), rows, RowBytes(source), copy);
  return copy;
}

}  // namespace

Table::Table(od::Call& call, od::Record record) : call_(call), record_(record) {
  const auto* state = record.FindState<State>();
  if (state == nullptr) od::Fail(OD_NOT_FOUND, "table '", record.name(), "' does not exist");
  state_ = *state;
  if (const auto count = record.Find(kRemovedCount)) removed_ = *Elements<int64_t>(*count);
}

Table Table::Create(od::Call& call, od::Record record, const Spec& spec) {
  const bool is_new = record.FindState<State>() == nullptr;
  if (is_new) record.WriteState<State>() = {spec, 0, spec.is_mutable};
  Table table(call, record);
  od::Require(table.spec() == spec, "table '", record.name(),
              "' exists with other dtypes or shapes; give this one another shared_name");
  if (is_new) table.Reset(0);
  return table;
}

Table Table::Lock(od::Call& call, od::Access access) {
  const od::Record record = call.Handle(0, kTableType);
  call.Lock(record, access);
  return {call, record};
}

Entries Table::entries() const {
  return {record_.Read(kKeys).bytes(), record_.Read(kValues).bytes(), state_.rows};
}

std::span<const int64_t> Table::LiveRows() const {
  if (removed_ == 0) return Iota(call_, size());
  const std::span<int64_t> rows = call_.Scratch<int64_t>(state_.rows);
  std::ranges::fill(rows, -1);
  const od::Tensor index = record_.Read(kSlots);
  for (const Slot slot : std::span(Elements<Slot>(index), index.size())) {
    if (const int64_t row = RowOf(slot); row >= 0) rows[row] = row;
  }
  return {rows.begin(), std::remove(rows.begin(), rows.end(), -1)};
}

std::span<int64_t> Table::Find(const std::byte* keys, int64_t count) const {
  const std::span<int64_t> rows = call_.Scratch<int64_t>(count);
  const od::Tensor index = record_.Read(kSlots);
  const std::span slots(Elements<Slot>(index), index.size());
  const std::byte* own = record_.Read(kKeys).bytes();
  const int64_t width = key_bytes();
  const Rows kind(spec().key_dtype, width);
  call_.ParallelFor(count, Grain(2 * kFunctionCost), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const std::byte* key = keys + i * width;
      rows[i] = RowOf(kind.Probe(slots, own, key, kind.Hash(key)));
    }
  });
  return rows;
}

void Table::Reset(int64_t capacity) {
  od::Require(capacity <= kMostEntries, "a table cannot hold ", capacity, " entries");
  record_.WriteState<State>().rows = state_.rows = 0;
  const od::MutableTensor slots =
      record_.Allocate(kSlots, OD_UINT64, Sizes(std::bit_ceil<uint64_t>(2 * capacity + 2)));
  ZeroBytes(call_, slots.mutable_bytes(), slots.size() * ElementSize(slots));
  record_.Allocate(kValues, spec().value_dtype, JoinDims(Sizes(capacity), value_dims()));
  record_.Allocate(kKeys, spec().key_dtype, JoinDims(Sizes(capacity), key_dims()));
}

void Table::Add(const Entries& more) {
  const int64_t key_width = key_bytes();
  const int64_t value_width = value_bytes();
  const RowWriter keys(record_, kKeys, key_width);
  const RowWriter values(record_, kValues, value_width);
  const od::MutableTensor index = record_.Write(kSlots);
  const std::span slots(MutableElements<Slot>(index), index.size());
  const Rows kind(spec().key_dtype, key_width);
  auto& stored = record_.WriteState<State>();
  for (int64_t i = 0; i < more.count; ++i) {
    const std::byte* key = more.keys + i * key_width;
    const uint64_t hash = kind.Hash(key);
    Slot& slot = kind.Probe(slots, keys.bytes(), key, hash);
    const bool is_new = RowOf(slot) < 0;
    const int64_t row = is_new ? state_.rows : RowOf(slot);
    // Writing text may fail, so the index comes last.
    values.Set(row, more.values + i * value_width);
    if (!is_new) continue;
    keys.Set(row, key);
    slot = {static_cast<uint32_t>(hash), static_cast<uint32_t>(row + 1)};
    stored.rows = state_.rows = row + 1;
  }
}

void Table::Rebuild(int64_t capacity, const Entries& entries) {
  const od::Record record = call_.Open(kTableType, "", std::string(name()), OD_LIFETIME_HANDLES);
  record.WriteState<State>() = state_;
  Table draft(call_, record);
  draft.Reset(capacity);
  draft.Add(entries);
  for (const int64_t place : {kKeys, kValues, kSlots}) record_.Store(place, record.Read(place));
  record.Resize(0);
  record_.WriteState<State>() = state_ = draft.state_;
  if (std::exchange(removed_, 0) > 0) record_.Clear(kRemovedCount);
}

bool Table::NeedsCompaction(int64_t more) const {
  return state_.rows + more > capacity() || removed_ > size();
}

void Table::Compact(int64_t more) {
  const std::span<const int64_t> rows = LiveRows();
  Rebuild(CompactedCapacity(more), {CopyRows(call_, record_.Read(kKeys), rows),
                                    CopyRows(call_, record_.Read(kValues), rows), size()});
}

void Table::Insert(const Entries& more) {
  if (NeedsCompaction(more.count)) Compact(more.count);
  Add(more);
}

void Table::Remove(const std::byte* keys, int64_t count) {
  const od::MutableTensor index = record_.Write(kSlots);
  const std::span slots(MutableElements<Slot>(index), index.size());
  const od::Out<int64_t> stored_count = record_.Allocate(kRemovedCount, OD_INT64, {});
  const std::byte* own = entries().keys;
  const int64_t width = key_bytes();
  const Rows kind(spec().key_dtype, width);
  for (int64_t i = 0; i < count; ++i) {
    const std::byte* key = keys + i * width;
    Slot& slot = kind.Probe(slots, own, key, kind.Hash(key));
    if (RowOf(slot) < 0) continue;
    slot.entry = kRemoved;
    ++removed_;
  }
  stored_count[0] = removed_;
}

void Table::RequireValues(const Entries& wanted, std::string_view problem,
                          std::string_view file) const {
  const std::span<const int64_t> rows = Find(wanted.keys, wanted.count);
  const int64_t width = value_bytes();
  const Rows kind(spec().value_dtype, width);
  const std::byte* values = entries().values;
  for (int64_t i = 0; i < wanted.count; ++i) {
    if (rows[i] >= 0 && kind.Equal(values + rows[i] * width, wanted.values + i * width)) continue;
    od::Fail(OD_FAILED_PRECONDITION, "table '", name(), "' ", problem, ": see ",
             file.empty() ? od::Text("entry ", i)
                          : od::Text("line ", i + 1, " of '", file,
                                     "', whose key comes again; keep one of them"));
  }
}

void Table::Replace(const Entries& fresh, std::string_view file) {
  if (!spec().is_mutable && is_initialized())
    return RequireValues(fresh, "is already initialized with other entries", file);
  Rebuild(fresh.count, fresh);
  if (!spec().is_mutable && size() < fresh.count)
    RequireValues(fresh, "is given two values for one key", file);
  record_.WriteState<State>().is_initialized = state_.is_initialized = true;
}

bool Table::SameKeys(const std::byte* a, const std::byte* b) const {
  return Rows(spec().key_dtype, key_bytes()).Equal(a, b);
}

}  // namespace portable
