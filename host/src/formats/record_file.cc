#include "formats/record_file.h"

#include <isa-l/crc.h>
#include <zlib.h>

#include <bit>
#include <cassert>
#include <cstring>
#include <fstream>

#include "base/errors.h"

namespace opdock::internal {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kLengthSize = sizeof(uint64_t);
constexpr size_t kChecksumSize = sizeof(uint32_t);
constexpr size_t kHeaderSize = kLengthSize + kChecksumSize;
constexpr uint64_t kLongestRecord = INT32_MAX;
constexpr size_t kBlockSize = 1 << 18;

template <class Number>
std::string BytesOf(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string ChecksumOf(std::string_view bytes) {
  assert(bytes.size() <= kLongestRecord);
  constexpr uint32_t kMask = 0xA282EAD8;
  auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
  const uint32_t crc = ~crc32_iscsi(data, static_cast<int>(bytes.size()), ~uint32_t{0});
  return BytesOf<uint32_t>(std::rotr(crc, 15) + kMask);
}

bool IsHeader(std::string_view bytes) {
  return bytes.size() == kHeaderSize &&
         bytes.substr(kLengthSize) == ChecksumOf(bytes.substr(0, kLengthSize));
}

// A plain file may start with the marks of gzip or zlib too, so its header has the first word.
bool IsCompressed(std::string_view start) {
  if (start.size() < 2 || IsHeader(start.substr(0, kHeaderSize))) return false;
  const auto first = static_cast<unsigned char>(start[0]);
  const auto second = static_cast<unsigned char>(start[1]);
  const bool is_zlib = first % 16 == Z_DEFLATED && (first * 256 + second) % 31 == 0;
  return is_zlib || start.starts_with("\x1f\x8b");
}

}  // namespace

// A file's bytes, uncompressed.
class RecordFile::Source {
 public:
  explicit Source(const std::filesystem::path& path) : file_(path, std::ios::binary) {
    if (!file_) {
      Fail(errno == ENOENT ? Code::kNotFound : Code::kPermissionDenied, "cannot read {}: {}",
           path.string(), std::generic_category().message(errno));
    }
    Refill();
    is_compressed_ = internal::IsCompressed({block_.data(), stream_.avail_in});
    constexpr int kEitherHeader = 32;
    if (is_compressed_ && inflateInit2(&stream_, MAX_WBITS + kEitherHeader) != Z_OK) {
      throw std::bad_alloc();
    }
  }
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  ~Source() {
    if (is_compressed_) inflateEnd(&stream_);
  }

  bool is_compressed() const { return is_compressed_; }
  // What ended the bytes early, or null.
  const char* problem() const { return problem_; }

  // Returns how many bytes it read, which is less than `size` only at the end.
  size_t Read(char* target, size_t size) {
    stream_.next_out = reinterpret_cast<Bytef*>(target);
    stream_.avail_out = static_cast<uInt>(size);
    while (stream_.avail_out > 0 && problem_ == nullptr) {
      if (stream_.avail_in == 0) Refill();
      if (stream_.avail_in == 0 && !is_inside_stream_) break;
      if (is_compressed_) {
        Inflate();
      } else {
        Copy();
      }
    }
    return size - stream_.avail_out;
  }

 private:
  void Refill() {
    stream_.next_in = reinterpret_cast<Bytef*>(block_.data());
    stream_.avail_in = static_cast<uInt>(file_.read(block_.data(), kBlockSize).gcount());
    if (file_.bad()) problem_ = "the system cannot read it";
  }

  void Copy() {
    const uInt count = std::min(stream_.avail_in, stream_.avail_out);
    stream_.next_out = std::copy_n(stream_.next_in, count, stream_.next_out);
    stream_.next_in += count;
    stream_.avail_in -= count;
    stream_.avail_out -= count;
  }

  void Inflate() {
    const int result = inflate(&stream_, Z_NO_FLUSH);
    is_inside_stream_ = result != Z_STREAM_END;
    if (result == Z_STREAM_END) {
      inflateReset(&stream_);  // another may follow, as `cat` joins gzip files
    } else if (result == Z_BUF_ERROR) {
      problem_ = "the compressed data is cut short";
    } else if (result != Z_OK) {
      problem_ = "the compressed data is corrupt";
    }
  }

  std::ifstream file_;
  std::vector<char> block_ = std::vector<char>(kBlockSize);
  z_stream stream_{};  // it keeps the place in a plain file's block too
  bool is_compressed_ = false;
  bool is_inside_stream_ = false;
  const char* problem_ = nullptr;
};

std::string FrameRecord(std::string_view record) {
  Require(record.size() <= kLongestRecord, "a record cannot exceed 2 GiB");
  const std::string length = BytesOf<uint64_t>(record.size());
  return (length + ChecksumOf(length)).append(record).append(ChecksumOf(record));
}

RecordFile::RecordFile(std::filesystem::path path) : path_(std::move(path)) {
  // Opening a pipe may wait for ever, and it cannot be read twice.
  if (std::error_code error; std::filesystem::exists(path_, error)) {
    Require(std::filesystem::is_regular_file(path_, error),
            "{} is no regular file; name the TFRecord files themselves", path_.string());
  }
  source_ = std::make_unique<Source>(path_);
}

RecordFile::~RecordFile() = default;

std::optional<std::string> RecordFile::Next() {
  const std::string header = Read(kHeaderSize);
  if (header.empty()) return std::nullopt;
  if (header.size() < kHeaderSize) FailAsDamaged("the file ends inside it");
  if (!IsHeader(header)) {
    FailAsDamaged(offset_ == 0 ? "its length fails its checksum, or this is no TFRecord file"
                               : "its length fails its checksum");
  }
  uint64_t length = 0;
  std::memcpy(&length, header.data(), kLengthSize);
  if (length > kLongestRecord) FailAsDamaged("it is longer than the limit of 2 GiB");
  std::string record = Read(length);
  const std::string checksum = Read(kChecksumSize);
  if (checksum.size() < kChecksumSize) FailAsDamaged("the file ends inside it");
  if (checksum != ChecksumOf(record)) FailAsDamaged("its bytes fail their checksum");
  offset_ += kHeaderSize + length + kChecksumSize;
  return record;
}

// The string grows block by block, so a length that the file does not bear out takes no memory.
std::string RecordFile::Read(size_t size) {
  std::string bytes;
  while (bytes.size() < size) {
    const size_t done = bytes.size();
    const size_t wanted = std::min(size - done, kBlockSize);
    bytes.resize(done + wanted);
    const size_t count = source_->Read(&bytes[done], wanted);
    if (count == wanted) continue;
    if (source_->problem() != nullptr) FailAsDamaged(source_->problem());
    bytes.resize(done + count);
    break;
  }
  return bytes;
}

void RecordFile::FailAsDamaged(std::string_view problem) const {
  Fail(Code::kDataLoss,
       "{}: the record at offset {}{} is damaged: {}. Copy or write the file again", path_.string(),
       offset_, source_->is_compressed() ? " of the uncompressed data" : "", problem);
}

}  // namespace opdock::internal
