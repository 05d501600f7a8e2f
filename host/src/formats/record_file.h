// The TFRecord format. A record is its length in 8 bytes, a checksum of those, its bytes, and a
// checksum of these. Numbers are little-endian, and checksums are masked CRC-32Cs of 4 bytes.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

namespace opdock::internal {

// The bytes that stand for `record` in a file.
std::string FrameRecord(std::string_view record);

// Reads one file from its start. The whole file may be compressed, by gzip or zlib.
class RecordFile {
 public:
  // Throws if the path is no regular file that may be read.
  explicit RecordFile(std::filesystem::path path);
  RecordFile(const RecordFile&) = delete;
  RecordFile& operator=(const RecordFile&) = delete;
  ~RecordFile();

  // Nothing at the end of the file. Throws DATA_LOSS at a damaged record.
  std::optional<std::string> Next();

 private:
  class Source;

  // Gives fewer bytes only at the end of the file.
  std::string Read(size_t size);
  [[noreturn]] void FailAsDamaged(std::string_view problem) const;

  const std::filesystem::path path_;
  std::unique_ptr<Source> source_;
  uint64_t offset_ = 0;  // of the next record, in the uncompressed bytes
};

}  // namespace opdock::internal
