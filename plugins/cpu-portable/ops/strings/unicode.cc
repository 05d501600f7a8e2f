// Strings to code points and back, in any encoding.
#include "drivers/encodings.h"
#include "drivers/rows.h"

namespace portable {
namespace {

// What becomes of a malformed character.
class UnicodeKernel {
 public:
  explicit UnicodeKernel(const od::Node& node)
      : is_strict_(node.Str("errors") == "strict"),
        replacement_(node.Str("errors") == "ignore" ? kDropped : node.Int("replacement_char")),
        lowest_(node.Has("input_encoding") && node.Bool("replace_control_characters") ? ' ' : 0) {
    od::Require(IsScalarValue(node.Int("replacement_char")), "replacement_char ",
                node.Int("replacement_char"), " is no character");
  }

 protected:
  static constexpr int64_t kDropped = -1;

  static bool IsScalarValue(int64_t code) {
    return code >= 0 && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  }
  int32_t Replacement() const { return static_cast<int32_t>(replacement_); }
  int32_t Substitute() const {
    od::Require(!is_strict_, "the input holds a malformed character");
    return Replacement();
  }
  bool IsAccepted(int32_t code) const { return code >= lowest_; }

 private:
  bool is_strict_;
  int64_t replacement_;
  int32_t lowest_;
};

class Decode : UnicodeKernel {
 public:
  explicit Decode(const od::Node& node)
      : UnicodeKernel(node), decoder_(node.Str("input_encoding")) {}

  void operator()(od::Call& call, Strings input) {
    ScratchMemory memory(call);
    std::pmr::vector<int32_t> codes(&memory);
    std::pmr::vector<int64_t> starts(&memory);
    const bool has_starts = call.output_count() > 2;
    size_t bytes = 0;
    for (const std::string_view text : input) bytes += text.size();
    codes.reserve(bytes);
    if (has_starts) starts.reserve(bytes);
    const std::span<int64_t> splits = ZeroScratch<int64_t>(call, input.size() + 1);
    for (int64_t i = 0; i < input.size(); ++i) {
      decoder_.ForEach(input[i], [&](int32_t code, int64_t start) {
        if (!IsAccepted(code)) code = code == Decoder::kMalformed ? Substitute() : Replacement();
        if (code == kDropped) return;
        codes.push_back(code);
        if (has_starts) starts.push_back(start);
      });
      splits[i + 1] = std::ssize(codes);
    }
    OutputVector(call, 0, splits);
    std::ranges::copy(codes, call.Output<int32_t>(1, Sizes(codes.size())).begin());
    if (has_starts) OutputVector(call, 2, starts);
  }

 private:
  Decoder decoder_;
};

class Encode : UnicodeKernel {
 public:
  explicit Encode(const od::Node& node)
      : UnicodeKernel(node), append_(EncoderOf(node.Str("output_encoding"))) {}

  void operator()(od::Call& call, od::In<int32_t> codes, od::Tensor row_splits) const {
    const std::span<const int64_t> splits = AllIndices(call, row_splits);
    od::Require(!splits.empty() && splits[0] == 0 && splits.back() == codes.size() &&
                    std::ranges::is_sorted(splits),
                "input_splits must rise from 0 to the number of values, ", codes.size());
    OutputStrings(call, Sizes(splits.size() - 1), [&](int64_t row, Chars& text) {
      for (int64_t i = splits[row]; i < splits[row + 1]; ++i) {
        const int32_t code = IsCharacter(codes[i]) ? codes[i] : Substitute();
        if (code != kDropped) append_(text, code);
      }
    });
  }

 private:
  // Unicode sets 66 code points aside as noncharacters.
  static bool IsCharacter(int32_t code) {
    return IsScalarValue(code) && (code < 0xfdd0 || code > 0xfdef) && code % 0x10000 < 0xfffe;
  }

  Encoder append_;
};

class Transcode : UnicodeKernel {
 public:
  explicit Transcode(const od::Node& node)
      : UnicodeKernel(node),
        decoder_(node.Str("input_encoding")),
        append_(EncoderOf(node.Str("output_encoding"))) {}

  void operator()(od::Call& call, Strings input) {
    OutputStrings(call, input.dims(), [&](int64_t i, Chars& text) {
      decoder_.ForEach(input[i], [&](int32_t code, int64_t /*start*/) {
        if (!IsAccepted(code)) code = Substitute();
        if (code != kDropped) append_(text, code);
      });
    });
  }

 private:
  Decoder decoder_;
  Encoder append_;
};

}  // namespace

void RegisterStringsUnicode(od::Plugin& plugin) {
  plugin.Kernel<Decode>("UnicodeDecode");
  plugin.Kernel<Decode>("UnicodeDecodeWithOffsets");
  plugin.Kernel<Encode>("UnicodeEncode");
  plugin.Kernel<Transcode>("UnicodeTranscode");
}

}  // namespace portable
