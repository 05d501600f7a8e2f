// A short cut for the numbers that make up nearly all of a large request.
//
// Clients write a float with the 17 digits of a double, and a general parser takes them one at a
// time. This takes eight at a time, and only closely enough to bound the number. If both bounds
// round to one float, so does the number.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

namespace opdock::serve {

struct EightDigits {
  // Takes the digits at `text`, eight at most. The value is as if zeros filled them up to eight.
  explicit EightDigits(const char* text) {
    static_assert(std::endian::native == std::endian::little);
    constexpr uint64_t kEachByte = 0x0101010101010101;
    uint64_t bytes = 0;
    std::memcpy(&bytes, text, sizeof(bytes));
    bytes ^= '0' * kEachByte;
    const uint64_t above_nine = ((bytes + 0x76 * kEachByte) | bytes) & (0x80 * kEachByte);
    count = std::countr_zero(above_nine) / 8;
    bytes &= ((above_nine & -above_nine) >> 7) - 1;
    // Joins neighbours into numbers of two, four and eight digits.
    bytes = (bytes * 10 + (bytes >> 8)) & 0x00ff00ff00ff00ff;
    bytes = (bytes * 100 + (bytes >> 16)) & 0x0000ffff0000ffff;
    value = static_cast<uint32_t>(bytes * 10000 + (bytes >> 32));
  }

  int count;
  uint32_t value;
};

// Reads a JSON number in a list. It declines an exponent, many digits, what is no number, and a
// number whose rounding is in doubt. 40 bytes of `text` must be readable.
[[gnu::always_inline]] inline bool ReadFloatQuickly(const char* text, float& result) {
  const bool is_negative = *text == '-';
  const char* const start = text + (is_negative ? 1 : 0);
  const char* end = start;
  int whole = 0;
  for (; *end >= '0' && *end <= '9' && end < start + 9; ++end) whole = whole * 10 + (*end - '0');
  if (end == start) return false;

  double number = whole;
  double dropped = 0;  // at most
  if (*end == '.') {
    const EightDigits first(++end);
    if (first.count == 0) return false;
    number += first.value * 1e-8;
    if (first.count < 8) {
      end += first.count;
    } else {
      // At fixed places, so that none of the three waits for another's count.
      const EightDigits second(end + 8);
      const int rest = EightDigits(end + 16).count * (second.count / 8);
      number += second.value * 1e-16;
      dropped = rest * 1e-16;
      end += 8 + second.count + rest;
    }
  }
  if (*end != ',' && *end != ']' && *end != ' ' && *end != '\n') return false;

  constexpr double kRoundingError = 1e-14;
  const auto low = static_cast<float>(number * (1 - kRoundingError));
  const auto high = static_cast<float>(number * (1 + kRoundingError) + dropped);
  result = is_negative ? -low : low;
  return low == high;
}

}  // namespace opdock::serve
