// MurmurHash64A (Appleby), under the seed that TensorFlow uses.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace portable {

inline uint64_t Murmur(std::string_view text) {
  constexpr uint64_t kFactor = 0xc6a4a7935bd1e995;
  const auto fold = [](uint64_t x) { return x ^ x >> 47U; };
  uint64_t hash = 0xDECAFCAFFEU ^ text.size() * kFactor;
  for (size_t at = 0; at < text.size(); at += 8) {
    uint64_t word = 0;
    std::memcpy(&word, text.data() + at, std::min<size_t>(8, text.size() - at));
    hash = (hash ^ (at + 8 <= text.size() ? fold(word * kFactor) * kFactor : word)) * kFactor;
  }
  return fold(fold(hash) * kFactor);
}

}  // namespace portable
