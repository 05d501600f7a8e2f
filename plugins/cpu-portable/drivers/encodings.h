// Reading and writing code points in the encodings that the Unicode ops name.
#pragma once

#include <memory>

#include "drivers/text.h"

namespace portable {

// Reads UTF-8, UTF-16 and UTF-32 itself, and the other encodings through the system's iconv.
class Decoder {
 public:
  static constexpr int32_t kMalformed = -1;
  // For bytes that are no character, such as a byte order mark or a shift between alphabets.
  static constexpr int32_t kNoCharacter = -2;

  // Fails if there is no such encoding. The name's case and punctuation do not matter.
  explicit Decoder(std::string_view encoding);

  // Calls `visit(code point or kMalformed, offset of its first byte)` for each character.
  template <class Visit>
  void ForEach(std::string_view text, const Visit& visit) {
    std::string_view rest = text;
    Begin(rest);
    for (int64_t start = 0; !rest.empty();) {
      const int32_t code = unit_ == 1 ? TakeCodePoint(rest) : TakeOther(rest);
      if (code == kNoCharacter) continue;
      visit(code, start);
      start = rest.data() - text.data();
    }
    while (converter_ != nullptr) {
      const int32_t code = Flush();
      if (code == kNoCharacter) break;
      visit(code, std::ssize(text));
    }
  }

 private:
  void Begin(std::string_view& text);
  uint32_t UnitAt(std::string_view text) const;
  int32_t TakeOther(std::string_view& text) const;
  int32_t TakeConverted(std::string_view& text) const;
  // A character that the converter held back to see whether the next would combine with it.
  int32_t Flush() const;

  size_t unit_ = 0;  // the bytes of a code unit, or 0 if there is a converter
  bool is_big_endian_ = true;
  bool reads_mark_ = false;
  std::shared_ptr<void> converter_;
};

// Appends a code point to a text.
using Encoder = void (*)(Chars&, uint32_t);
// For "UTF-8", "UTF-16-BE" or "UTF-32-BE".
Encoder EncoderOf(std::string_view encoding);

}  // namespace portable
