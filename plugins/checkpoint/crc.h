// CRC-32C, as checkpoints use it.
#pragma once

#include <cstdint>
#include <string_view>

namespace checkpoint {

// The checksum of the bytes seen so far.
class Crc {
 public:
  Crc() = default;
  explicit Crc(std::string_view bytes) { Extend(bytes); }

  void Extend(std::string_view bytes);
  // The same as extending by the `size` bytes whose own checksum is `next`. With this, threads can
  // share one tensor.
  void Join(Crc next, uint64_t size);

  // The form in which files hold it.
  uint32_t masked() const;

 private:
  uint32_t value_ = 0;
};

}  // namespace checkpoint
