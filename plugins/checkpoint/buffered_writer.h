// Writes consecutive bytes to a file, however small the pieces they come in.
#pragma once

#include "coding.h"
#include "crc.h"
#include "file_system.h"

#include <utility>

namespace checkpoint {

class BufferedWriter {
 public:
  explicit BufferedWriter(const fs::File& file, uint64_t offset = 0)
      : file_(file), flushed_(offset) {}

  uint64_t offset() const { return flushed_ + buffer_.size(); }

  void Append(std::string_view bytes) {
    if (buffer_.size() + bytes.size() > kCapacity) Flush();
    if (bytes.size() > kCapacity) {
      crc_.Extend(bytes);
      Write(bytes);
    } else {
      buffer_ += bytes;
    }
  }
  void AppendVarint(uint64_t value) {
    if (buffer_.size() + kMaxVarintSize > kCapacity) Flush();
    PutVarint(buffer_, value);
  }
  // Must follow the last Append.
  void Flush() {
    CatchUp();
    Write(buffer_);
    buffer_.clear();
    checksummed_ = 0;
  }

  // Returns the checksum of what was appended since the last call, and goes on from `next`.
  Crc ExchangeCrc(Crc next = {}) {
    CatchUp();
    return std::exchange(crc_, next);
  }

 private:
  static constexpr size_t kCapacity = size_t{256} << 10U;

  void CatchUp() {
    crc_.Extend(std::string_view(buffer_).substr(checksummed_));
    checksummed_ = buffer_.size();
  }
  void Write(std::string_view bytes) {
    file_.Write(flushed_, bytes);
    flushed_ += bytes.size();
  }

  const fs::File& file_;
  uint64_t flushed_;
  std::string buffer_;
  size_t checksummed_ = 0;  // how much of the buffer `crc_` has seen
  Crc crc_;
};

}  // namespace checkpoint
