#include "table.h"

#include <snappy.h>

#include <algorithm>
#include <opdock/plugin/error.hpp>

namespace checkpoint {
namespace {

constexpr uint64_t kMagic = 0xDB4775248B80FB57;
constexpr size_t kFooterSize = 48;
constexpr size_t kTrailerSize = 5;
constexpr uint64_t kBlockSize = uint64_t{256} << 10U;
constexpr size_t kRestartInterval = 16;
constexpr char kPlain = 0;
constexpr char kSnappy = 1;
// Snappy's densest instruction makes 64 bytes out of 3.
constexpr uint64_t kMaxSnappyRatio = 22;
constexpr size_t kCacheSize = size_t{16} << 20U;

size_t SharedSize(std::string_view a, std::string_view b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

// Shortens `key` to one that is no smaller, and still below `next`.
void ShortenBelow(std::string& key, std::string_view next) {
  const size_t at = SharedSize(key, next);
  if (at == key.size() || static_cast<uint8_t>(key[at]) + 1 >= static_cast<uint8_t>(next[at]))
    return;
  key.resize(at + 1);
  ++key.back();
}

void ShortenLast(std::string& key) {
  const size_t at = key.find_first_not_of('\xff');
  if (at == std::string::npos) return;
  key.resize(at + 1);
  ++key.back();
}

}  // namespace

BufferedWriter& TableWriter::Begin(std::string_view key, uint64_t value_size) {
  const uint64_t block_size =
      out_.offset() - block_offset_ + sizeof(uint32_t) * (restarts_.size() + 1);
  if (entry_count_ > 0 && (block_size >= kBlockSize || key.size() + value_size >= 2 * kBlockSize)) {
    ShortenBelow(last_key_, key);
    index_.emplace_back(last_key_, EndBlock());
  }
  PutEntryHead(key, value_size, kRestartInterval);
  return out_;
}

void TableWriter::Finish() {
  if (entry_count_ > 0) {
    ShortenLast(last_key_);
    index_.emplace_back(last_key_, EndBlock());
  }
  std::string footer = EndBlock();
  for (const auto& [key, handle] : index_) {
    PutEntryHead(key, handle.size(), 1);
    out_.Append(handle);
  }
  footer += EndBlock();
  footer.resize(kFooterSize - sizeof kMagic);
  out_.Append(footer += BytesOf(kMagic));
  out_.Flush();
}

void TableWriter::PutEntryHead(std::string_view key, uint64_t value_size, size_t restart_interval) {
  const bool restarts = entry_count_++ % restart_interval == 0;
  if (restarts) restarts_.push_back(out_.offset() - block_offset_);
  const size_t shared = restarts ? 0 : SharedSize(last_key_, key);
  out_.AppendVarint(shared);
  out_.AppendVarint(key.size() - shared);
  out_.AppendVarint(value_size);
  out_.Append(key.substr(shared));
  last_key_ = key;
}

std::string TableWriter::EndBlock() {
  if (restarts_.empty()) restarts_.push_back(0);
  for (const uint32_t restart : restarts_) out_.Append(BytesOf(restart));
  out_.Append(BytesOf(static_cast<uint32_t>(restarts_.size())));
  std::string handle;
  PutVarint(handle, block_offset_);
  PutVarint(handle, out_.offset() - block_offset_);

  out_.Append(BytesOf(kPlain));
  out_.Append(BytesOf(out_.ExchangeCrc().masked()));
  out_.ExchangeCrc();
  block_offset_ = out_.offset();
  entry_count_ = 0;
  restarts_.clear();
  return handle;
}

// Walks over the entries of one block.
class TableReader::Cursor {
 public:
  Cursor(const TableReader& table, std::string_view block) : table_(table) {
    Require(block.size() >= sizeof(uint32_t));
    block.remove_suffix(sizeof(uint32_t));
    restart_count_ = LoadUint32(block.data() + block.size());
    Require(restart_count_ <= block.size() / sizeof(uint32_t));
    rest_ = entries_ = block.substr(0, block.size() - restart_count_ * sizeof(uint32_t));
  }

  std::string_view key() const { return key_; }
  std::string_view value() const { return value_; }

  bool Next() {
    if (rest_.empty()) return false;
    const auto shared = TakeVarint(rest_);
    const auto own = TakeVarint(rest_);
    const auto value_size = TakeVarint(rest_);
    Require(shared && own && value_size && *shared <= key_.size() && *own <= rest_.size() &&
            *value_size <= rest_.size() - *own);
    key_.resize(*shared);
    key_ += rest_.substr(0, *own);
    value_ = rest_.substr(*own, *value_size);
    rest_.remove_prefix(*own + *value_size);
    return true;
  }

  // Moves to the first entry whose key is at least `wanted`, if there is one.
  bool Seek(std::string_view wanted) {
    if (restart_count_ == 0) return false;
    size_t low = 0;
    for (size_t high = restart_count_; high - low > 1;) {
      const size_t middle = (low + high) / 2;
      Restart(middle);
      Require(Next());
      (key_ <= wanted ? low : high) = middle;
    }
    Restart(low);
    while (Next()) {
      if (key_ >= wanted) return true;
    }
    return false;
  }

 private:
  void Restart(size_t index) {
    const size_t offset = LoadUint32(entries_.data() + entries_.size() + index * sizeof(uint32_t));
    Require(offset <= entries_.size());
    rest_ = entries_.substr(offset);
    key_.clear();
  }
  void Require(bool condition) const {
    if (!condition) table_.Fail("a block is malformed");
  }

  const TableReader& table_;
  std::string_view entries_;
  size_t restart_count_;
  std::string_view rest_;
  std::string key_;
  std::string_view value_;
};

TableReader::TableReader(const od::Call& call, const std::string& path)
    : file_(fs::File::Open(call, path)) {
  std::string footer(kFooterSize, '\0');
  if (file_.size() >= kFooterSize) file_.Read(file_.size() - kFooterSize, footer);
  if (!footer.ends_with(BytesOf(kMagic))) {
    od::Fail(OD_DATA_LOSS, path, " is cut short or is no checkpoint: it does not end like one");
  }
  std::string_view handles = footer;
  if (!TakeVarint(handles) || !TakeVarint(handles)) Fail("its footer is malformed");
  index_ = ReadBlock(handles);
}

uint64_t TableReader::max_content_size() const { return file_.size() * kMaxSnappyRatio; }

std::optional<std::string_view> TableReader::Find(std::string_view key) {
  Cursor index(*this, index_);
  if (!index.Seek(key)) return std::nullopt;
  auto block = blocks_.find(index.value());
  if (block == blocks_.end()) {
    if (cached_size_ > kCacheSize) {
      blocks_.clear();
      cached_size_ = 0;
    }
    block = blocks_.emplace(index.value(), ReadBlock(index.value())).first;
    cached_size_ += block->second.size();
  }
  Cursor entry(*this, block->second);
  return entry.Seek(key) && entry.key() == key ? std::optional(entry.value()) : std::nullopt;
}

void TableReader::ForEach(const Visitor& visit) const {
  // Shared prefixes and repeated blocks must not let a small file expand without bound.
  uint64_t budget = max_content_size() * kRestartInterval;
  std::optional<std::string> last_key;
  for (Cursor index(*this, index_); index.Next();) {
    const std::string block = ReadBlock(index.value());
    for (Cursor entry(*this, block); entry.Next();) {
      if (last_key && entry.key() <= *last_key) Fail("its keys are out of order");
      if (entry.key().size() > budget) Fail("its keys are too long for its size");
      budget -= entry.key().size();
      last_key = entry.key();
      visit(entry.key(), entry.value());
    }
  }
}

std::string TableReader::ReadBlock(std::string_view handle) const {
  const auto offset = TakeVarint(handle);
  const auto size = TakeVarint(handle);
  const uint64_t end = file_.size() - kTrailerSize;
  if (!offset || !size || *offset > end || *size > end - *offset) Fail("a block lies outside it");

  std::string block(*size + kTrailerSize, '\0');
  file_.Read(*offset, block);
  if (Crc({block.data(), *size + 1}).masked() != LoadUint32(&block[*size + 1])) {
    Fail(od::Text("the block at byte ", *offset, " does not match its checksum"));
  }
  const char type = block[*size];
  block.resize(*size);
  if (type == kPlain) return block;

  size_t plain_size = 0;
  std::string plain;
  if (type != kSnappy || !snappy::GetUncompressedLength(block.data(), *size, &plain_size) ||
      plain_size > *size * kMaxSnappyRatio || !snappy::Uncompress(block.data(), *size, &plain)) {
    Fail(od::Text("the block at byte ", *offset, " cannot be decompressed"));
  }
  return plain;
}

void TableReader::Fail(std::string_view problem) const {
  od::Fail(OD_DATA_LOSS, path(), " is damaged: ", problem);
}

}  // namespace checkpoint
