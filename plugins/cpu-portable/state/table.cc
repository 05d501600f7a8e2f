#include "state/table.h"

#include <farmhash.h>

namespace portable {
namespace {

// The record's places. Keys and values have spare rows at their end.
constexpr int64_t kKeys = 0;
constexpr int64_t kValues = 1;
constexpr int64_t kSlots = 2;  // open addressing, at most half full

struct Slot {
  uint32_t tag;    // the hash's low half, which spares most comparisons of keys
  uint32_t entry;  // 1 + its row; 0 if the slot is free
};
constexpr int64_t kMostEntries = std::numeric_limits<int32_t>::max();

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

  // The slot that holds `key`, or the free one where it belongs.
  template <class SlotType>
  SlotType& Probe(std::span<SlotType> slots, const std::byte* keys, const std::byte* key,
                  uint64_t hash) const {
    for (size_t at = hash >> (64 - std::countr_zero(slots.size()));; ++at) {
      SlotType& slot = slots[at & (slots.size() - 1)];
      if (slot.entry == 0) return slot;
      if (slot.tag == static_cast<uint32_t>(hash) && Equal(keys + (slot.entry - 1) * bytes_, key))
        return slot;
    }
  }

 private:
  std::span<const od::String> Texts(const std::byte* row) const {
    return {reinterpret_cast<const od::String*>(row), bytes_ / sizeof(od::String)};
  }

  bool is_text_;
  int64_t bytes_;
};

const std::byte* DetachRows(od::Call& call, od::Tensor source, std::span<const int64_t> rows) {
  const std::span<std::byte> copy = call.Scratch<std::byte>(rows.size() * RowBytes(source));
  PickRows(call, source.bytes(), rows, RowBytes(source), copy.data());
  if (source.dtype() != OD_STRING) return copy.data();
  const std::span texts(reinterpret_cast<od::String*>(copy.data()),
                        copy.size() / sizeof(od::String));
  size_t bytes = 0;
  for (const od::String text : texts) bytes += text.view().size();
  char* next = call.Scratch<char>(bytes).data();
  for (od::String& text : texts) {
    const char* start = std::exchange(next, std::ranges::copy(text.view(), next).out);
    text = std::string_view(start, next - start);
  }
  return copy.data();
}

}  // namespace

Table::Table(od::Call& call, od::Record record) : call_(call), record_(record) {
  const auto* state = record.FindState<State>();
  if (state == nullptr) od::Fail(OD_NOT_FOUND, "table '", record.name(), "' does not exist");
  state_ = *state;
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
  return {record_.Read(kKeys).bytes(), record_.Read(kValues).bytes(), size()};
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
      rows[i] = int64_t{kind.Probe(slots, own, key, kind.Hash(key)).entry} - 1;
    }
  });
  return rows;
}

void Table::Reset(int64_t capacity) {
  od::Require(capacity <= kMostEntries, "a table cannot hold ", capacity, " entries");
  record_.WriteState<State>().size = state_.size = 0;
  const od::MutableTensor slots =
      record_.Allocate(kSlots, OD_UINT64, Sizes(std::bit_ceil<uint64_t>(2 * capacity + 2)));
  ZeroBytes(call_, slots.mutable_bytes(), slots.size() * ElementSize(slots));
  record_.Allocate(kValues, spec().value_dtype, JoinDims(Sizes(capacity), value_dims()));
  record_.Allocate(kKeys, spec().key_dtype, JoinDims(Sizes(capacity), key_dims()));
}

void Table::Add(const Entries& more) {
  std::byte* keys = record_.Write(kKeys).mutable_bytes();
  std::byte* values = record_.Write(kValues).mutable_bytes();
  const od::MutableTensor index = record_.Write(kSlots);
  const std::span slots(MutableElements<Slot>(index), index.size());
  const int64_t key_width = key_bytes();
  const int64_t value_width = value_bytes();
  const Rows kind(spec().key_dtype, key_width);
  for (int64_t i = 0; i < more.count; ++i) {
    const std::byte* key = more.keys + i * key_width;
    const uint64_t hash = kind.Hash(key);
    Slot& slot = kind.Probe(slots, keys, key, hash);
    if (slot.entry == 0) {
      std::copy_n(key, key_width, keys + state_.size * key_width);
      slot = {static_cast<uint32_t>(hash), static_cast<uint32_t>(++state_.size)};
    }
    std::copy_n(more.values + i * value_width, value_width,
                values + (slot.entry - 1) * value_width);
  }
  record_.WriteState<State>() = state_;
}

void Table::Rebuild(int64_t capacity, const Entries& entries) {
  const od::Record record = call_.Open(kTableType, "", std::string(name()), OD_LIFETIME_HANDLES);
  record.WriteState<State>() = state_;
  Table draft(call_, record);
  draft.Reset(capacity);
  draft.Add(entries);
  for (int64_t place = 0; place < kPlaceCount; ++place) record_.Store(place, record.Read(place));
  record.Resize(0);
  record_.WriteState<State>() = state_ = draft.state_;
}

Entries Table::Detach(std::span<const int64_t> rows) const {
  return {DetachRows(call_, record_.Read(kKeys), rows),
          DetachRows(call_, record_.Read(kValues), rows), std::ssize(rows)};
}

void Table::Insert(const Entries& more) {
  if (size() + more.count > record_.Read(kKeys).dim(0)) {
    Rebuild(2 * size() + more.count, Detach(Iota(call_, size())));
  }
  Add(more);
}

void Table::Remove(const std::byte* keys, int64_t count) {
  const std::span<int64_t> rows = Iota(call_, size());
  for (const int64_t row : Find(keys, count)) {
    if (row >= 0) rows[row] = -1;
  }
  const int64_t left = std::remove(rows.begin(), rows.end(), -1) - rows.begin();
  if (left < size()) Replace(Detach(rows.first(left)));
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
