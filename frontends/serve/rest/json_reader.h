// What the readers of JSON requests share.
//
// They use simdjson's On Demand API, which finds the tokens at once and parses each when it is
// asked for. So numbers go straight into tensors, and NaN and Infinity, which JSON lacks, are ours
// to read. A string may be read only once.
#pragma once

#include <absl/strings/escaping.h>
#include <simdjson.h>

#include <charconv>
#include <optional>

#include "serve/core/status.h"

namespace opdock::serve::json {

using Array = simdjson::ondemand::array;
using Field = simdjson::ondemand::field;
using Object = simdjson::ondemand::object;
using Value = simdjson::ondemand::value;

inline constexpr size_t kLongestQuote = 256;

// A Document turns this into an error that says where.
struct SyntaxError {
  simdjson::error_code code;
};

template <class T>
T& Checked(simdjson::simdjson_result<T>& result) {
  if (result.error() != simdjson::SUCCESS) throw SyntaxError{result.error()};
  T&& value = std::move(result).value_unsafe();  // not all results give an lvalue
  return static_cast<T&>(value);
}

template <class T>
T Checked(simdjson::simdjson_result<T>&& result) {
  return Checked(result);
}

inline char FirstCharOf(Value& value) { return value.raw_json_token()[0]; }
inline bool IsList(Value& value) { return FirstCharOf(value) == '['; }
inline bool IsObject(Value& value) { return FirstCharOf(value) == '{'; }
inline bool IsString(Value& value) { return FirstCharOf(value) == '"'; }

// A scalar as it was written.
inline std::string_view TextOf(Value& value) {
  if (IsList(value)) return "[...]";
  if (IsObject(value)) return "{...}";
  const std::string_view token = value.raw_json_token();
  return token.substr(0, token.find_last_not_of(" \t\r\n") + 1);
}

inline std::string_view Quote(Value& value) { return TextOf(value).substr(0, kLongestQuote); }

// Gives nothing unless the value is a number that T can hold. NaN and Infinity count for a double.
// simdjson's own parser lacks those, and in version 3.0 misreads a long fraction that starts "0.".
template <class T>
std::optional<T> ReadNumber(Value& value) {
  const std::string_view text = TextOf(value);
  T number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

// As TensorFlow Serving's errors name it. Throws if the token is no value at all.
inline std::string_view TypeOf(Value& value) {
  if (IsList(value)) return "Array";
  if (IsObject(value)) return "Object";
  if (IsString(value)) return "String";
  const std::string_view text = TextOf(value);
  if (text == "true") return "True";
  if (text == "false") return "False";
  if (text == "null") return "Null";
  if (ReadNumber<double>(value)) return "Number";
  throw SyntaxError{simdjson::TAPE_ERROR};
}

// Whether it is {"b64": "..."}. The object can be read afterwards.
inline bool IsBinary(Object& object) {
  bool is_binary = false;
  for (auto member : object) {
    Field& field = Checked(member);
    is_binary = !is_binary && field.key() == "b64" && IsString(field.value());
    if (!is_binary) break;
  }
  Checked(object.reset());
  return is_binary;
}

// The object must be binary.
inline std::string ReadBinary(Object& object) {
  std::string bytes;
  for (auto member : object) {
    const std::string_view text = Checked(member.value().get_string());
    if (!absl::Base64Unescape({text.data(), text.size()}, &bytes))
      Refuse("Unable to base64 decode");
  }
  return bytes;
}

// A request's body, which must be an object.
class Document {
 public:
  // Pads `body`, which must outlive this.
  explicit Document(std::string& body);

  // Empty if the request names none.
  std::string SignatureName();

  // Calls `read` with the key and the value of each member.
  template <class Reader>
  void ReadMembers(const Reader& read) {
    try {
      document_.rewind();
      Object root = Checked(document_.get_object());
      for (auto member : root) {
        Field& field = Checked(member);
        read(Checked(field.unescaped_key()), field.value());
      }
    } catch (const SyntaxError& error) {
      RefuseSyntax(error.code);
    }
    RequireEnd();
  }

  // Quotes the body's start, and then says what is wrong with it.
  [[noreturn]] void RefuseForm(std::string_view problem) const;

 private:
  [[noreturn]] void RefuseSyntax(simdjson::error_code code);
  void RequireEnd();

  std::string_view text_;
  simdjson::ondemand::parser own_parser_;
  simdjson::ondemand::document document_;
};

}  // namespace opdock::serve::json
