// Encodings within strings: base64, raw numbers, CSV, and Example messages in JSON.
#include <cmath>
#include <nlohmann/json.hpp>

#include "drivers/example_wire.h"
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

// Appends the bytes that `digits` stand for, or returns false.
bool AppendFromBase64(std::string_view digits, Chars& text) {
  if (digits.size() % 4 == 0 && digits.ends_with('='))
    digits.remove_suffix(digits.ends_with("==") ? 2 : 1);
  uint32_t bits = 0;
  uint32_t count = 0;
  for (const char digit : digits) {
    const size_t value = kBase64.find(digit);
    if (value == std::string_view::npos) return false;
    bits = bits << 6U | value;
    for (count += 6; count >= 8; count -= 8) text += static_cast<char>(bits >> (count - 8));
  }
  return digits.size() % 4 != 1;
}

void DecodeBase64(od::Call& call, Strings input) {
  OutputStrings(call, input.dims(), [&](int64_t i, Chars& text) {
    od::Require(AppendFromBase64(input[i], text), "string ", i,
                " is not base64 with '-' and '_', or has a length that base64 cannot have");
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

// Turns the events of a JSON parser into an Example on protobuf's wire. The JSON has the form
//   {"features": {"feature": {NAME: {"floatList": {"value": [1.5, ...]}}, ...}}}
// As in TensorFlow, the features keep their order, and numbers are not packed.
class JsonExampleWriter final : public nlohmann::json::json_sax_t {
 public:
  JsonExampleWriter(int64_t example, Chars& wire) : example_(example), wire_(wire) {}

  bool start_object(size_t /*size*/) override {
    if (place_ >= kList) Refuse("an object");
    if (place_ == kMap) {
      entry_start_ = wire_.size();
      wire_ += name_;
      Wrap(1, entry_start_);
      kind_ = kNoKind;
    }
    place_ = static_cast<Place>(place_ + 1);
    starts_[place_] = wire_.size();
    return true;
  }
  bool end_object() override {
    if (place_ == kList) Wrap(kind_, starts_[place_]);
    if (place_ == kFeature) Wrap(2, starts_[place_]);
    if (place_ == kFeature) Wrap(1, entry_start_);
    if (place_ == kFeatures) Wrap(1, starts_[place_]);
    place_ = static_cast<Place>(place_ - 1);
    return true;
  }
  bool key(std::string& key) override {
    if (place_ == kMap) {
      name_ = key;
    } else if (place_ == kFeature && kind_ == kNoKind && KindOf(key) != kNoKind) {
      kind_ = KindOf(key);
    } else if (!(place_ == kExample && key == "features") &&
               !(place_ == kFeatures && key == "feature") && !(place_ == kList && key == "value")) {
      Refuse(od::Text("the key '", key, "'"));
    }
    return true;
  }
  bool start_array(size_t /*size*/) override {
    if (place_ != kList) Refuse("a list");
    place_ = kValues;
    return true;
  }
  bool end_array() override {
    place_ = kList;
    return true;
  }

  // A field that is null is absent.
  bool null() override {
    if (place_ == kOutside || place_ == kMap || place_ == kValues) Refuse("null");
    if (place_ == kFeature) kind_ = kNoKind;
    return true;
  }
  bool boolean(bool /*value*/) override { Refuse("a bool"); }
  bool binary(binary_t& /*value*/) override { Refuse("binary data"); }
  bool number_integer(int64_t value) override { return AppendNumber(std::to_string(value)); }
  bool number_unsigned(uint64_t value) override { return AppendNumber(std::to_string(value)); }
  bool number_float(double /*value*/, const std::string& text) override {
    return AppendNumber(text);
  }
  bool string(std::string& text) override {
    if (place_ != kValues) Refuse("a string");
    if (kind_ != kBytes) return AppendNumber(text);
    std::ranges::replace(text, '+', '-');
    std::ranges::replace(text, '/', '_');
    const size_t start = wire_.size();
    if (!AppendFromBase64(text, wire_)) Refuse("a string that is not base64");
    Wrap(1, start);
    return true;
  }
  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    od::Fail(OD_INVALID_ARGUMENT, "string ", example_, " is not JSON, at byte ", position);
  }

 private:
  // From the outside in.
  enum Place : uint8_t { kOutside, kExample, kFeatures, kMap, kFeature, kList, kValues };
  // The fields of a Feature, by their numbers.
  enum Kind : uint8_t { kNoKind, kBytes, kFloats, kIntegers };

  static Kind KindOf(std::string_view key) {
    if (key == "bytesList" || key == "bytes_list") return kBytes;
    if (key == "floatList" || key == "float_list") return kFloats;
    if (key == "int64List" || key == "int64_list") return kIntegers;
    return kNoKind;
  }

  // An integer may be written like 1e3, as long as a double holds it exactly.
  static bool ParseInteger(std::string_view text, int64_t& integer) {
    if (ParseNumber(text, OD_INT64, &integer)) return true;
    double real = 0;
    if (!ParseNumber(text, OD_FLOAT64, &real) || !(std::abs(real) < 0x1p53)) return false;
    integer = static_cast<int64_t>(real);
    return real == std::floor(real);
  }

  [[noreturn]] void Refuse(std::string_view thing) const {
    od::Fail(OD_INVALID_ARGUMENT, "string ", example_, " has ", thing,
             R"( where an Example cannot. The form is {"features": {"feature": {"NAME": )"
             R"({"floatList": {"value": [1.5]}}}}}, or the same with int64List or bytesList)");
  }

  // Makes all bytes from `start` on into one field of this number.
  void Wrap(uint32_t field, size_t start) {
    Chars head;
    AppendHead(head, field, wire_.size() - start);
    wire_.insert(start, head);
  }

  bool AppendNumber(std::string_view text) {
    constexpr char kFloatTag = 0x0d;
    float real = 0;
    int64_t integer = 0;
    if (place_ == kValues && kind_ == kFloats && ParseNumber(text, OD_FLOAT32, &real)) {
      wire_ += kFloatTag;
      wire_.append(reinterpret_cast<const char*>(&real), sizeof real);
    } else if (place_ == kValues && kind_ == kIntegers && ParseInteger(text, integer)) {
      portable::AppendNumber(wire_, /*field=*/1, integer);
    } else {
      Refuse(od::Text("the value '", text, "'"));
    }
    return true;
  }

  int64_t example_;
  Chars& wire_;
  Place place_ = kOutside;
  std::array<size_t, kValues> starts_{};  // of the bytes of each object that is open
  size_t entry_start_ = 0;                // of the feature's name
  std::string name_;
  Kind kind_ = kNoKind;
};

void DecodeJsonExample(od::Call& call, Strings input) {
  OutputStrings(call, input.dims(), [&](int64_t i, Chars& wire) {
    JsonExampleWriter writer(i, wire);
    nlohmann::json::sax_parse(input[i].view(), &writer);
  });
}

}  // namespace

void RegisterParsingEncodings(od::Plugin& plugin) {
  plugin.Kernel<EncodeBase64>("EncodeBase64");
  plugin.Kernel<DecodeBase64>("DecodeBase64");
  plugin.Kernel<DecodeRaw>("DecodeRaw");
  plugin.Kernel<DecodeRaw>("DecodePaddedRaw");
  plugin.Kernel<DecodeCsv>("DecodeCSV");
  plugin.Kernel<DecodeJsonExample>("DecodeJSONExample");
}

}  // namespace portable
