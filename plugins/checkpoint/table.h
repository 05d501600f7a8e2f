// The sorted table that a V2 index and a V1 file both are:
//
//   file    data blocks, an empty block, the index block, the footer
//   block   entries, the offsets of the restart entries, their count, a type byte, a checksum
//   entry   three sizes, what the key does not share with the one before, the value
//
// The format is LevelDB's. Its code is not used, because its writer copies each value, which in V1
// is a whole tensor, and its reader allocates whatever size a damaged footer states.
#pragma once

#include <functional>
#include <map>

#include "buffered_writer.h"

namespace checkpoint {

// Gives the bytes that TensorFlow gives. Keys must ascend.
class TableWriter {
 public:
  explicit TableWriter(const fs::File& file) : out_(file) {}

  void Add(std::string_view key, std::string_view value) { Begin(key, value.size()).Append(value); }
  // Starts an entry. The caller appends the `value_size` bytes of its value to the result.
  BufferedWriter& Begin(std::string_view key, uint64_t value_size);
  void Finish();

 private:
  void PutEntryHead(std::string_view key, uint64_t value_size, size_t restart_interval);
  std::string EndBlock();  // returns its handle

  BufferedWriter out_;
  std::vector<std::pair<std::string, std::string>> index_;
  std::string last_key_;
  uint64_t block_offset_ = 0;
  size_t entry_count_ = 0;  // in this block
  std::vector<uint32_t> restarts_;
};

// Any damage that a call meets is an OD_DATA_LOSS that names the file.
class TableReader {
 public:
  using Visitor = std::function<void(std::string_view key, std::string_view value)>;

  TableReader(const od::Call& call, const std::string& path);

  const fs::File& file() const { return file_; }
  const std::string& path() const { return file_.path(); }
  // An upper bound on the size of all values together.
  uint64_t max_content_size() const;

  // The value is valid until the next call.
  std::optional<std::string_view> Find(std::string_view key);
  void ForEach(const Visitor& visit) const;

 private:
  class Cursor;

  std::string ReadBlock(std::string_view handle) const;
  [[noreturn]] void Fail(std::string_view problem) const;

  fs::File file_;
  std::string index_;
  std::map<std::string_view, std::string> blocks_;  // by their handles in `index_`
  size_t cached_size_ = 0;
};

}  // namespace checkpoint
