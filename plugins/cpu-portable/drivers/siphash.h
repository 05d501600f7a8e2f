// SipHash-2-4 (Aumasson and Bernstein, 2012), a keyed hash.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

namespace portable {

inline uint64_t SipHash(const std::array<uint64_t, 2>& key, std::string_view bytes) {
  uint64_t v0 = key[0] ^ 0x736f6d6570736575U;
  uint64_t v1 = key[1] ^ 0x646f72616e646f6dU;
  uint64_t v2 = key[0] ^ 0x6c7967656e657261U;
  uint64_t v3 = key[1] ^ 0x7465646279746573U;
  const auto mix = [&](int rounds) {
    for (int round = 0; round < rounds; ++round) {
      v0 += v1;
      v2 += v3;
      v1 = std::rotl(v1, 13) ^ v0;
      v3 = std::rotl(v3, 16) ^ v2;
      v0 = std::rotl(v0, 32) + v3;
      v2 += v1;
      v1 = std::rotl(v1, 17) ^ v2;
      v3 = std::rotl(v3, 21) ^ v0;
      v2 = std::rotl(v2, 32);
    }
  };
  const auto absorb = [&](uint64_t word) {
    v3 ^= word;
    mix(2);
    v0 ^= word;
  };
  uint64_t word = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    word |= uint64_t{static_cast<uint8_t>(bytes[i])} << (i % 8 * 8);
    if (i % 8 < 7) continue;
    absorb(word);
    word = 0;
  }
  absorb(word | uint64_t{bytes.size()} << 56U);
  v2 ^= 0xffU;
  mix(4);
  return v0 ^ v1 ^ v2 ^ v3;
}

}  // namespace portable
