// Encodings within strings: base64, raw numbers and CSV.
#include "drivers/rows.h"
#include "drivers/text.h"

namespace portable {
namespace {

// The alphabet that is safe in URLs.
constexpr std::string_view kBase64 =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

class EncodeBase64 {
 public:
  explicit EncodeBase64(const od::Node& node) : pads_(node.Bool("pad")) {}

  void operator()(od::Call& call, Strings input) const {
    OutputStrings(call, input.dims(), [&](int64_t i, Chars& text) {
      uint32_t bits = 0;
      uint32_t count = 0;
      for (const char byte : input[i].view()) {
        bits = bits << 8U | static_cast<uint8_t>(byte);
        for (count += 8; count >= 6; count -= 6) text += kBase64[bits >> (count - 6) & 63U];
      }
      if (count > 0) text += kBase64[bits << (6 - count) & 63U];
      if (count > 0 && pads_) text.append(3 - count / 2, '=');
    });
  }

 private:
  bool pads_;
};

void DecodeBase64(od::Call& call, Strings input) {
  OutputStrings(call, input.dims(), [&](int64_t i, Chars& text) {
    std::string_view digits = input[i];
    if (digits.size() % 4 == 0 && digits.ends_with('='))
      digits.remove_suffix(digits.ends_with("==") ? 2 : 1);
    od::Require(digits.size() % 4 != 1, "string ", i, " has a length that base64 cannot have");
    uint32_t bits = 0;
    uint32_t count = 0;
    for (const char digit : digits) {
      const size_t value = kBase64.find(digit);
      od::Require(value != std::string_view::npos, "string ", i, " is not base64 with '-' and '_'");
      bits = bits << 6U | value;
      for (count += 6; count >= 8; count -= 8) text += static_cast<char>(bits >> (count - 8));
    }
  });
}

// DecodePaddedRaw has a second input, the length to which each string is cut or padded.
class DecodeRaw {
 public:
  explicit DecodeRaw(const od::Node& node)
      : dtype_(node.Type("out_type")),
        swaps_(node.Bool("little_endian") != (std::endian::native == std::endian::little)) {}

  void operator()(od::Call& call, Strings input) const {
    const bool pads = call.input_count() > 1;
    const int64_t size = od::SizeOf(dtype_);
    int64_t length = input.size() > 0 ? std::ssize(input[0].view()) : 0;
    if (pads) length = CountArgument(call.input(1), "fixed_length");
    od::Require(length % size == 0, length, " bytes are no whole number of ", od::NameOf(dtype_));
    const od::MutableTensor output =
        ZeroOutput(call, 0, JoinDims(input.dims(), Sizes(length / size)));
    char* bytes = MutableElements<char>(output);
    for (int64_t i = 0; i < input.size(); ++i) {
      od::Require(pads || std::ssize(input[i].view()) == length, "the strings differ in length");
      input[i].view().copy(bytes + i * length, length);
    }
    const int64_t part = IsAmong(dtype_, od::kComplex) ? size / 2 : size;
    for (size_t at = 0; swaps_ && at < output.byte_size(); at += part)
      std::reverse(bytes + at, bytes + at + part);
    for (int64_t i = 0; dtype_ == OD_BOOL && i < output.size(); ++i)
      bytes[i] = bytes[i] != 0 ? 1 : 0;
  }

 private:
  od_dtype dtype_;
  bool swaps_;
};

class DecodeCsv {
 public:
  explicit DecodeCsv(const od::Node& node)
      : delimiter_(node.Str("field_delim")),
        missing_(node.Str("na_value")),
        has_quotes_(node.Bool("use_quote_delim")),
        columns_(node.Ints("select_cols")) {
    od::Require(delimiter_.size() == 1, "field_delim must be one character");
  }

  void operator()(od::Call& call, Strings records) const {
    const int count = call.output_count();
    const std::span<std::byte*> outputs = call.Scratch<std::byte*>(count);
    for (int k = 0; k < count; ++k) {
      od::Require(call.input(k + 1).size() <= 1, "column ", k, " has several defaults");
      od::Require(call.input(k + 1).rank() <= 1, "the default of column ", k, " is no vector");
      outputs[k] = call.Output(k, records.dims()).mutable_bytes();
    }
    for (int64_t i = 0; i < records.size(); ++i) {
      std::optional<std::string_view> rest = records[i];
      int k = 0;
      for (int64_t column = 0; rest && k < count; ++column) {
        const std::string_view field = TakeField(call, rest);
        if (!columns_.empty() && std::ranges::count(columns_, column) == 0) continue;
        const od::Tensor fallback = call.input(k + 1);
        std::byte* element = outputs[k++] + i * ElementSize(fallback);
        if (field.empty() || field == missing_) {
          od::Require(fallback.size() == 1, "record ", i, " lacks field ", column,
                      ", which has no default");
          std::memcpy(element, fallback.bytes(), fallback.byte_size());
        } else if (fallback.dtype() == OD_STRING) {
          *reinterpret_cast<od::String*>(element) = field;
        } else {
          od::Require(ParseNumber(field, fallback.dtype(), element), "'", field, "' in record ", i,
                      " is no ", od::NameOf(fallback.dtype()));
        }
      }
      od::Require(k == count && (!rest || !columns_.empty()), "record ", i, " does not have ",
                  count, " fields");
    }
  }

 private:
  // The quotes in `field` come in pairs, of which each stands for one.
  static std::string_view Unquote(od::Call& call, std::string_view field) {
    if (field.find('"') == std::string_view::npos) return field;
    char* copy = call.Scratch<char>(field.size()).data();
    size_t size = 0;
    for (size_t at = 0; at < field.size(); at += field[at] == '"' ? 2 : 1) copy[size++] = field[at];
    return {copy, size};
  }

  // `rest` is nothing after the last field.
  std::string_view TakeField(od::Call& call, std::optional<std::string_view>& rest) const {
    const std::string_view text = *rest;
    size_t end = std::min(text.find(delimiter_[0]), text.size());
    std::string_view field = text.substr(0, end);
    if (has_quotes_ && text.starts_with('"')) {
      end = 1;
      while (end < text.size() && (text[end] != '"' || text.substr(end, 2) == "\"\""))
        end += text[end] == '"' ? 2 : 1;
      ++end;
      od::Require(end == text.size() || (end < text.size() && text[end] == delimiter_[0]),
                  "a quoted field must end in a quote");
      field = Unquote(call, text.substr(1, end - 2));
    } else {
      od::Require(!has_quotes_ || field.find('"') == std::string_view::npos,
                  "a field with a quote must be quoted");
    }
    rest = end < text.size() ? std::optional(text.substr(end + 1)) : std::nullopt;
    return field;
  }

  std::string delimiter_;
  std::string missing_;
  bool has_quotes_;
  od::DimVector columns_;
};

}  // namespace

void RegisterParsingEncodings(od::Plugin& plugin) {
  plugin.Kernel<EncodeBase64>("EncodeBase64");
  plugin.Kernel<DecodeBase64>("DecodeBase64");
  plugin.Kernel<DecodeRaw>("DecodeRaw");
  plugin.Kernel<DecodeRaw>("DecodePaddedRaw");
  plugin.Kernel<DecodeCsv>("DecodeCSV");
}

}  // namespace portable
