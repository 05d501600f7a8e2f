// These are written by hand, since JSON libraries know neither NaN nor the shortest form of a
// float.

#include "serve/rest/json_replies.h"

#include <absl/strings/escaping.h>

#include <charconv>
#include <cmath>

#include "io/visit.h"

namespace opdock::serve {
namespace {

class Writer {
 public:
  // Starts an object that has one member.
  explicit Writer(std::string_view key) {
    text_.reserve(128);
    Raw("{\n    \"").Raw(key).Raw("\": ");
  }
  std::string Finish() { return std::move(Raw("\n}").text_); }

  Writer& Raw(std::string_view text) {
    text_ += text;
    return *this;
  }

  // Calls `write` with each index.
  template <class Write>
  void List(int64_t count, const Write& write) {
    text_ += '[';
    for (int64_t i = 0; i < count; ++i) {
      if (i > 0) text_ += ", ";
      if (!std::in_range<int>(text_.size())) FailAsReplyIsTooLarge();
      write(i);
    }
    text_ += ']';
  }

  // With one key, this writes only the value.
  template <class Write>
  void Members(std::span<const std::string_view> keys, const Write& write) {
    if (keys.size() == 1) return write(0);
    text_ += '{';
    for (size_t i = 0; i < keys.size(); ++i) {
      if (i > 0) text_ += ", ";
      Text(keys[i]).Raw(": ");
      write(i);
    }
    text_ += '}';
  }

  Writer& Text(std::string_view text) {
    text_ += '"';
    for (const char c : text) {
      if (c == '"' || c == '\\') text_ += '\\';
      if (static_cast<unsigned char>(c) < ' ') {
        text_ += fmt::format("\\u{:04x}", static_cast<int>(c));
      } else {
        text_ += c;
      }
    }
    return Raw("\"");
  }

  // What is no UTF-8 cannot be a JSON string, so it goes as binary too.
  void Bytes(std::string_view bytes, bool is_binary) {
    if (!is_binary && IsUtf8(bytes)) {
      Text(bytes);
    } else {
      Raw(R"({"b64": ")").Raw(absl::Base64Escape({bytes.data(), bytes.size()})).Raw("\"}");
    }
  }

  // A float never looks like an integer, since clients go by that.
  template <class T>
  void Number(T value) {
    std::array<char, 32> digits;
    std::string_view text(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
    if constexpr (std::is_floating_point_v<T>) {
      if (std::isnan(value)) text = "NaN";
      if (std::isinf(value)) text = value < 0 ? "-Infinity" : "Infinity";
      Raw(text);
      if (std::isfinite(value) && text.find_first_of(".e") == text.npos) Raw(".0");
    } else {
      Raw(text);
    }
  }

  // Writes the block of the sizes `dims` that is at this place among such blocks.
  void Block(std::string_view key, const Tensor& tensor, std::span<const int64_t> dims,
             int64_t place) {
    if (dims.empty()) return Element(key, tensor, place);
    List(dims[0], [&](int64_t i) { Block(key, tensor, dims.subspan(1), place * dims[0] + i); });
  }

 private:
  void Element(std::string_view key, const Tensor& tensor, int64_t index) {
    io::VisitElements(tensor, [&]<class T>(const T* elements) {
      if constexpr (std::is_same_v<T, String>) {
        Bytes(elements[index], key.ends_with("_bytes"));
      } else if constexpr (!std::is_arithmetic_v<od::Wide<T>>) {
        Refuse("Failed to write JSON value for tensor type: {}", NameOf(tensor.dtype()));
      } else if (tensor.dtype() == DType::kBool) {
        Raw(elements[index] != 0 ? "true" : "false");
      } else {
        Number<od::Wide<T>>(elements[index]);
      }
    });
  }

  std::string text_;
};

int64_t CommonRows(std::span<const std::string_view> keys, std::span<const Tensor> tensors) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].rank() == 0) Refuse("Tensor name: {} has no shape information ", keys[i]);
    if (tensors[i].dims()[0] == tensors[0].dims()[0]) continue;
    Refuse("Tensor name: {} has inconsistent batch size: {} expecting: {}", keys[i],
           tensors[i].dims()[0], tensors[0].dims()[0]);
  }
  return tensors.empty() ? 0 : tensors[0].dims()[0];
}

}  // namespace

std::string ErrorJson(std::string_view message) { return Writer("error").Text(message).Finish(); }

std::string RowsJson(std::span<const std::string_view> keys, std::span<const Tensor> tensors) {
  Writer out("predictions");
  out.List(CommonRows(keys, tensors), [&](int64_t row) {
    out.Members(
        keys, [&](size_t i) { out.Block(keys[i], tensors[i], tensors[i].dims().subspan(1), row); });
  });
  return out.Finish();
}

std::string ColumnsJson(std::span<const std::string_view> keys, std::span<const Tensor> tensors) {
  Writer out("outputs");
  out.Members(keys, [&](size_t i) { out.Block(keys[i], tensors[i], tensors[i].dims(), 0); });
  return out.Finish();
}

std::string ClassificationJson(const Classification& classification) {
  Writer out("results");
  out.List(classification.rows, [&](int64_t row) {
    out.List(classification.columns, [&](int64_t column) {
      out.Raw("[").Bytes(classification.label(row, column), /*is_binary=*/false);
      out.Raw(", ").Number(classification.score(row, column));
      out.Raw("]");
    });
  });
  return out.Finish();
}

std::string RegressionJson(std::span<const float> values) {
  Writer out("results");
  out.List(std::ssize(values), [&](int64_t i) { out.Number(values[i]); });
  return out.Finish();
}

}  // namespace opdock::serve
