#include "crc.h"

#include <isa-l/crc.h>

#include <algorithm>
#include <array>
#include <bit>

namespace checkpoint {
namespace {

// Polynomials over GF(2) are reflected: the top bit is the coefficient of x^0.
constexpr uint32_t kPolynomial = 0x82F63B78;
constexpr uint32_t kXToThe8 = 1U << 23U;

constexpr uint32_t Multiply(uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; a != 0; a <<= 1U) {
    product ^= b * (a >> 31U);
    b = (b >> 1U) ^ (kPolynomial * (b & 1U));
  }
  return product;
}

// Element i moves a checksum past 2^i bytes.
constexpr std::array<uint32_t, 64> kShifts = [] {
  std::array<uint32_t, 64> shifts{kXToThe8};
  for (size_t i = 1; i < shifts.size(); ++i) shifts[i] = Multiply(shifts[i - 1], shifts[i - 1]);
  return shifts;
}();

}  // namespace

void Crc::Extend(std::string_view bytes) {
  constexpr size_t kMostPerCall = size_t{1} << 30U;  // ISA-L takes the size as an int
  while (!bytes.empty()) {
    const size_t size = std::min(bytes.size(), kMostPerCall);
    auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
    value_ = ~crc32_iscsi(data, static_cast<int>(size), ~value_);
    bytes.remove_prefix(size);
  }
}

void Crc::Join(Crc next, uint64_t size) {
  for (; size != 0; size &= size - 1) value_ = Multiply(value_, kShifts[std::countr_zero(size)]);
  value_ ^= next.value_;
}

uint32_t Crc::masked() const { return std::rotr(value_, 15) + 0xA282EAD8; }

}  // namespace checkpoint
