#include "v2/strings.h"

namespace checkpoint {
namespace {

// Checksums cover the lengths as fixed-size integers, not as the varints that are stored.
Crc CrcOfLengths(std::span<const od::String> strings, bool is_big_endian) {
  constexpr size_t kBatchSize = 4096;
  Crc crc;
  std::string batch;
  for (const std::string_view text : strings) {
    const uint64_t length = text.size();
    const int width = length > UINT32_MAX ? sizeof(uint64_t) : sizeof(uint32_t);
    batch += BytesOf(length).substr(0, width);
    if (is_big_endian) std::reverse(batch.end() - width, batch.end());
    if (batch.size() < kBatchSize) continue;
    crc.Extend(batch);
    batch.clear();
  }
  crc.Extend(batch);
  return crc;
}

}  // namespace

uint64_t StoredSize(od::In<od::String> strings) {
  uint64_t size = sizeof(uint32_t);
  for (const std::string_view text : strings) size += VarintSize(text.size()) + text.size();
  return size;
}

Crc WriteStrings(const fs::File& file, uint64_t offset, od::In<od::String> strings) {
  BufferedWriter out(file, offset);
  for (const std::string_view text : strings) out.AppendVarint(text.size());
  const Crc lengths = CrcOfLengths({strings.begin(), strings.end()}, false);
  out.ExchangeCrc(lengths);
  out.Append(BytesOf(lengths.masked()));
  for (const std::string_view text : strings) out.Append(text);
  out.Flush();
  return out.ExchangeCrc();
}

Crc ParseStrings(std::string_view bytes, std::span<od::String> elements, bool is_big_endian,
                 const Subject& subject) {
  const auto require = [&](bool condition) {
    if (!condition) subject.Fail(OD_DATA_LOSS, "the lengths of its strings are damaged");
  };
  std::string_view lengths = bytes;
  for (size_t i = 0; i < elements.size(); ++i) require(TakeVarint(bytes).has_value());
  require(bytes.size() >= sizeof(uint32_t));

  std::string_view joined = bytes.substr(sizeof(uint32_t));
  for (od::String& element : elements) {
    const uint64_t length = *TakeVarint(lengths);
    require(length <= joined.size());
    element = joined.substr(0, length);
    joined.remove_prefix(length);
  }
  Crc crc = CrcOfLengths(elements, is_big_endian);
  const uint32_t stored = LoadUint32(bytes.data());
  require(joined.empty() && crc.masked() == (is_big_endian ? __builtin_bswap32(stored) : stored));
  crc.Extend(bytes);
  return crc;
}

}  // namespace checkpoint
