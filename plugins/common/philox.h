// Philox4x32-10 (Salmon and others, 2011): any block of its stream can be computed directly.
// PhiloxPosition is constexpr throughout, so that a GPU can run it too.
#pragma once

#include <array>
#include <cstdint>

namespace common {

// How far a run moves a stream for each element, whatever it uses.
inline constexpr uint64_t kPhiloxBlocksPerElement = 256;

// A place in a stream, as a session record keeps it between runs.
struct PhiloxPosition {
  static constexpr int kWordsPerBlock = 4;
  using Words = std::array<uint32_t, kWordsPerBlock>;

  constexpr PhiloxPosition Skip(uint64_t blocks) const { return {key, stream, block + blocks}; }

  // The block at this place.
  constexpr Words Compute() const {
    Words c = {Low(block), High(block), Low(stream), High(stream)};
    for (uint32_t round = 0; round < 10; ++round) {
      const uint64_t p = uint64_t{0xD2511F53} * c[0];
      const uint64_t q = uint64_t{0xCD9E8D57} * c[2];
      c = {High(q) ^ c[1] ^ (Low(key) + round * 0x9E3779B9), Low(q),
           High(p) ^ c[3] ^ (High(key) + round * 0xBB67AE85), Low(p)};
    }
    return c;
  }

  uint64_t key;
  uint64_t stream;  // the high half of the counter
  uint64_t block;

 private:
  static constexpr uint32_t Low(uint64_t value) { return static_cast<uint32_t>(value); }
  static constexpr uint32_t High(uint64_t value) { return static_cast<uint32_t>(value >> 32U); }
};

// The words from a position on.
class Philox {
 public:
  static constexpr int kWordsPerBlock = PhiloxPosition::kWordsPerBlock;

  explicit Philox(PhiloxPosition position) : position_(position) {}

  uint32_t Next() {
    if (used_ == kWordsPerBlock) Refill();
    return words_[used_++];
  }

 private:
  void Refill() {
    words_ = position_.Compute();
    used_ = 0;
    ++position_.block;
  }

  PhiloxPosition position_;
  PhiloxPosition::Words words_{};
  int used_ = kWordsPerBlock;
};

}  // namespace common
