#include "drivers/encodings.h"

#include <iconv.h>

#include <cerrno>

namespace portable {
namespace {

constexpr uint32_t kByteOrderMark = 0xfeff;
constexpr uint32_t kFirstLead = 0xd800;  // of a surrogate pair
constexpr uint32_t kFirstTrail = 0xdc00;
constexpr uint32_t kAfterTrails = 0xe000;
constexpr uint32_t kFirstPaired = 0x10000;
constexpr uint32_t kLastCodePoint = 0x10ffff;

// The capitals and digits of a name.
std::string Canonical(std::string_view name) {
  std::string canonical;
  for (const char c : name) {
    if (c >= 'a' && c <= 'z') canonical += static_cast<char>(c - 'a' + 'A');
    if ((c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9')) canonical += c;
  }
  return canonical;
}

std::shared_ptr<void> OpenConverter(const std::string& name) {
  // A slash would ask iconv for transliteration, and an empty name for the locale's encoding.
  if (name.empty() || name.find_first_of(std::string_view("/\0", 2)) != std::string::npos)
    return {};
  iconv_t converter = iconv_open("WCHAR_T", name.c_str());
  if (std::bit_cast<intptr_t>(converter) == -1) return {};
  return {converter, iconv_close};
}

void AppendBigEndian(Chars& text, uint32_t unit, uint32_t bytes) {
  while (bytes-- > 0) text += static_cast<char>(unit >> (8 * bytes));
}

void AppendUtf16(Chars& text, uint32_t code_point) {
  if (code_point < kFirstPaired) return AppendBigEndian(text, code_point, 2);
  AppendBigEndian(text, kFirstLead + ((code_point - kFirstPaired) >> 10U), 2);
  AppendBigEndian(text, kFirstTrail + (code_point & 0x3ffU), 2);
}

void AppendUtf32(Chars& text, uint32_t code_point) { AppendBigEndian(text, code_point, 4); }

}  // namespace

Decoder::Decoder(std::string_view encoding) {
  const std::string name = Canonical(encoding);
  if (name == "UTF8") unit_ = 1;
  for (const auto& [family, unit] : {std::pair{"UTF16", 2}, {"UTF32", 4}}) {
    for (const std::string_view order : {"", "BE", "LE"}) {
      if (name != od::Text(family, order)) continue;
      unit_ = unit;
      is_big_endian_ = order != "LE";
      reads_mark_ = order.empty();
    }
  }
  if (unit_ != 0) return;
  // As in ICU, Shift JIS is Microsoft's form of it, which keeps the backslash and the tilde.
  const bool is_shift_jis = name == "SHIFTJIS" || name == "SJIS";
  converter_ = OpenConverter(is_shift_jis ? "CP932" : std::string(encoding));
  if (converter_ == nullptr) converter_ = OpenConverter(name);
  od::Require(converter_ != nullptr, "there is no encoding '", encoding,
              "'; `iconv --list` shows those of this system");
}

void Decoder::Begin(std::string_view& text) {
  if (converter_ != nullptr) iconv(converter_.get(), nullptr, nullptr, nullptr, nullptr);
  if (!reads_mark_) return;
  for (const bool is_big_endian : {false, true}) {
    is_big_endian_ = is_big_endian;
    if (text.size() >= unit_ && UnitAt(text) == kByteOrderMark) return text.remove_prefix(unit_);
  }
}

uint32_t Decoder::UnitAt(std::string_view text) const {
  uint32_t unit = 0;
  for (size_t i = 0; i < unit_; ++i)
    unit = unit << 8U | static_cast<uint8_t>(text[is_big_endian_ ? i : unit_ - 1 - i]);
  return unit;
}

int32_t Decoder::TakeOther(std::string_view& text) const {
  if (converter_ != nullptr) return TakeConverted(text);
  const auto take_rest = [&] {
    text.remove_prefix(text.size());
    return kMalformed;
  };
  if (text.size() < unit_) return take_rest();
  const uint32_t first = UnitAt(text);
  text.remove_prefix(unit_);
  if (first > kLastCodePoint) return kMalformed;
  if (first < kFirstLead || first >= kAfterTrails) return static_cast<int32_t>(first);
  if (unit_ != 2 || first >= kFirstTrail) return kMalformed;
  if (text.size() < unit_) return take_rest();
  const uint32_t second = UnitAt(text);
  if (second < kFirstTrail || second >= kAfterTrails) return kMalformed;
  text.remove_prefix(unit_);
  return static_cast<int32_t>(kFirstPaired + ((first - kFirstLead) << 10U) + second - kFirstTrail);
}

// With room for one code point, iconv stops after one character. It reads ahead, so it is shown
// only as many bytes as a character and a shift can have.
int32_t Decoder::TakeConverted(std::string_view& text) const {
  constexpr size_t kLongest = 16;
  int32_t code = kNoCharacter;
  char* in = const_cast<char*>(text.data());
  char* out = reinterpret_cast<char*>(&code);
  size_t in_bytes = std::min(text.size(), kLongest);
  size_t out_bytes = sizeof code;
  iconv(converter_.get(), &in, &in_bytes, &out, &out_bytes);
  if (out_bytes == 0 || in != text.data()) {
    text.remove_prefix(in - text.data());
    return code;
  }
  const bool is_cut_short = errno == EINVAL && text.size() <= kLongest;
  text.remove_prefix(is_cut_short ? text.size() : 1);
  return kMalformed;
}

int32_t Decoder::Flush() const {
  int32_t code = kNoCharacter;
  char* out = reinterpret_cast<char*>(&code);
  size_t out_bytes = sizeof code;
  iconv(converter_.get(), nullptr, nullptr, &out, &out_bytes);
  return code;
}

Encoder EncoderOf(std::string_view encoding) {
  if (encoding == "UTF-16-BE") return AppendUtf16;
  return encoding == "UTF-32-BE" ? AppendUtf32 : AppendUtf8;
}

}  // namespace portable
