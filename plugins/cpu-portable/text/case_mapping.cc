// StringLower and StringUpper. UTF-8 gets Unicode's full mapping, in which a character may depend
// on its neighbours or become several. No locale has a say.
#include <unicase.h>

#include <cstdlib>
#include <memory>

#include "drivers/text.h"
#include "text/families.h"

namespace portable {
namespace {

// Sets `repaired` to `text`, with U+FFFD for each malformed sequence.
void RepairUtf8(std::string_view text, Chars& repaired) {
  constexpr uint32_t kReplacement = 0xfffd;
  repaired.clear();
  while (!text.empty()) {
    const int32_t code_point = TakeCodePoint(text);
    AppendUtf8(repaired, code_point < 0 ? kReplacement : code_point);
  }
}

// `mapped` has a full stop for each full stop or apostrophe of `source`.
void RestoreApostrophes(std::string_view source, std::span<char> mapped) {
  size_t next = 0;
  for (char& c : mapped) {
    if (c != '.') continue;
    next = source.find_first_of(".'", next);
    c = source.at(next++);
  }
}

bool IsAscii(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return static_cast<uint8_t>(c) < 0x80; });
}

class ChangeCase {
 public:
  explicit ChangeCase(const od::Node& node)
      : lowers_(node.op() == "StringLower"), is_utf8_(node.Str("encoding") == "utf-8") {
    od::Require(is_utf8_ || node.Str("encoding").empty(), "encoding must be empty or utf-8");
  }

  void operator()(od::Call& call, Strings input) const {
    ScratchMemory memory(call);
    Chars repaired(&memory);
    OutputStrings(call, input.dims(), [&](int64_t i, Chars& text) {
      if (!is_utf8_ || IsAscii(input[i])) return AppendAscii(input[i], text);
      RepairUtf8(input[i], repaired);
      // Whether a sigma ends its word depends on the letters around it. Unicode looks past full
      // stops and apostrophes for those, but libunistring only past full stops.
      std::ranges::replace(repaired, '\'', '.');
      const size_t start = text.size();
      AppendUnicode(repaired, text);
      RestoreApostrophes(input[i], std::span(text).subspan(start));
    });
  }

 private:
  void AppendAscii(std::string_view source, Chars& text) const {
    const char from = lowers_ ? 'A' : 'a';
    const char to = lowers_ ? 'a' : 'A';
    for (const char c : source) {
      const bool changes = c >= from && c < from + 26;
      text += changes ? static_cast<char>(c - from + to) : c;
    }
  }

  void AppendUnicode(std::string_view source, Chars& text) const {
    const auto map = lowers_ ? &u8_tolower : &u8_toupper;
    size_t length = 0;
    const std::unique_ptr<uint8_t, decltype(&std::free)> mapped(
        map(reinterpret_cast<const uint8_t*>(source.data()), source.size(),
            /*iso639_language=*/nullptr,
            /*nf=*/nullptr, /*resultbuf=*/nullptr, &length),
        &std::free);
    if (mapped == nullptr) throw std::bad_alloc();
    text.append(reinterpret_cast<const char*>(mapped.get()), length);
  }

  bool lowers_;
  bool is_utf8_;
};

}  // namespace

void RegisterCaseMapping(od::Plugin& plugin) {
  plugin.Kernel<ChangeCase>("StringLower");
  plugin.Kernel<ChangeCase>("StringUpper");
}

}  // namespace portable
