// The characters of strings: their case, their number and their ranges.
#include <unicase.h>

#include <cstdlib>
#include <memory>

#include <opdock/plugin/broadcast.hpp>
#include "drivers/rows.h"
#include "drivers/text.h"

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

// UTF-8 gets Unicode's full mapping, in which a character may depend on its neighbours or become
// several. No locale has a say.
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

void StripSpaces(od::Call& call, Strings input) {
  std::transform(input.begin(), input.end(), call.Output<od::String>(0, input.dims()).begin(),
                 Strip);
}

// Counts in bytes, or in UTF-8 characters.
class WithUnit {
 public:
  explicit WithUnit(const od::Node& node) : counts_bytes_(node.Str("unit") == "BYTE") {}

 protected:
  int64_t Count(std::string_view text) const {
    return std::ssize(text) - (counts_bytes_ ? 0 : std::ranges::count_if(text, IsUtf8Tail));
  }
  // The bytes of the first `units`, or of all if there are fewer.
  size_t Span(std::string_view text, uint64_t units) const {
    if (counts_bytes_) return std::min(units, text.size());
    size_t end = 0;
    while (end < text.size() && (IsUtf8Tail(text[end]) || units-- > 0)) ++end;
    return end;
  }

 private:
  bool counts_bytes_;
};

struct Length : WithUnit {
  using WithUnit::WithUnit;
  void operator()(od::Call& call, Strings input) const {
    const od::Out<int32_t> lengths = call.Output<int32_t>(0, input.dims());
    for (int64_t i = 0; i < input.size(); ++i) lengths[i] = static_cast<int32_t>(Count(input[i]));
  }
};

// A negative length reaches to the end.
struct Substring : WithUnit {
  using WithUnit::WithUnit;
  void operator()(od::Call& call, Strings input, od::Tensor pos, od::Tensor len) const {
    RequireDims(len, pos.dims(), "len");
    const od::Broadcast<2> walk({input.dims(), pos.dims()});
    const od::Out<od::String> parts = call.Output<od::String>(0, walk.result());
    for (int64_t i = 0; i < parts.size(); ++i) {
      walk.ForEachRow(i, i + 1, [&](int64_t /*at*/, const auto& offsets, int64_t /*one*/) {
        std::string_view text = input[offsets[0]];
        const int64_t count = Count(text);
        const int64_t start = pos.Index(offsets[1]);
        od::Require(start >= -count && start <= count, "pos ", start, " is outside the string '",
                    text, "'");
        text.remove_prefix(Span(text, start < 0 ? start + count : start));
        parts[i] = text.substr(0, Span(text, len.Index(offsets[1])));
      });
    }
  }
};

}  // namespace

void RegisterStringsCharacters(od::Plugin& plugin) {
  plugin.Kernel<ChangeCase>("StringLower");
  plugin.Kernel<ChangeCase>("StringUpper");
  plugin.Kernel<StripSpaces>("StringStrip");
  plugin.Kernel<Length>("StringLength");
  plugin.Kernel<Substring>("Substr");
}

}  // namespace portable
