// The integers in checkpoint files: little-endian ones, and protobuf's varints.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

namespace checkpoint {

static_assert(std::endian::native == std::endian::little,
              "tensors are stored as they lie in memory");

inline constexpr size_t kMaxVarintSize = 10;

template <class T>
std::string_view BytesOf(const T* values, size_t count) {
  return {reinterpret_cast<const char*>(values), count * sizeof(T)};
}

template <class T>
std::string_view BytesOf(const T& value) {
  return BytesOf(&value, 1);
}

inline uint32_t LoadUint32(const char* bytes) {
  uint32_t value = 0;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

inline size_t VarintSize(uint64_t value) { return (std::bit_width(value | 1U) + 6) / 7; }

inline void PutVarint(std::string& bytes, uint64_t value) {
  for (; value >= 0x80; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
  bytes += static_cast<char>(value);
}

// Removes a varint from the front of `bytes`. Gives nothing if it is cut short or too long.
inline std::optional<uint64_t> TakeVarint(std::string_view& bytes) {
  uint64_t value = 0;
  for (size_t i = 0; i < bytes.size() && i < kMaxVarintSize; ++i) {
    const auto byte = static_cast<uint8_t>(bytes[i]);
    value |= uint64_t{byte & 0x7fU} << (7 * i);
    if (byte < 0x80) {
      bytes.remove_prefix(i + 1);
      return value;
    }
  }
  return std::nullopt;
}

}  // namespace checkpoint
