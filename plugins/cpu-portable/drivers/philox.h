// Philox4x32-10 (Salmon and others, 2011): any block of its stream can be computed directly.
#pragma once

#include <array>
#include <cstdint>

namespace portable {

// A place in a stream, as a session record keeps it between runs.
struct PhiloxPosition {
  uint64_t key;
  uint64_t stream;  // the high half of the counter
  uint64_t block;

  PhiloxPosition Skip(uint64_t blocks) const { return {key, stream, block + blocks}; }
};

inline constexpr const char* kRandomRecordType = "random stream";

// The words from a position on.
class Philox {
 public:
  static constexpr int kWordsPerBlock = 4;

  explicit Philox(PhiloxPosition position) : position_(position) {}

  uint32_t Next() {
    if (used_ == kWordsPerBlock) Refill();
    return words_[used_++];
  }

 private:
  static uint32_t Low(uint64_t value) { return static_cast<uint32_t>(value); }
  static uint32_t High(uint64_t value) { return static_cast<uint32_t>(value >> 32U); }

  void Refill() {
    std::array c = {Low(position_.block), High(position_.block), Low(position_.stream),
                    High(position_.stream)};
    uint32_t k0 = Low(position_.key);
    uint32_t k1 = High(position_.key);
    for (int round = 0; round < 10; ++round) {
      const uint64_t p = uint64_t{0xD2511F53} * c[0];
      const uint64_t q = uint64_t{0xCD9E8D57} * c[2];
      c = {High(q) ^ c[1] ^ k0, Low(q), High(p) ^ c[3] ^ k1, Low(p)};
      k0 += 0x9E3779B9;
      k1 += 0xBB67AE85;
    }
    words_ = c;
    used_ = 0;
    ++position_.block;
  }

  PhiloxPosition position_;
  std::array<uint32_t, kWordsPerBlock> words_{};
  int used_ = kWordsPerBlock;
};

}  // namespace portable
