// Protobuf's wire format: writes fields, and reads Example and SequenceExample messages in place.
#pragma once

#include "drivers/basics.h"
#include "drivers/text.h"

namespace portable {

inline void AppendVarint(Chars& text, uint64_t value) {
  for (; value >= 0x80; value >>= 7U) text += static_cast<char>(value | 0x80U);
  text += static_cast<char>(value);
}

inline void AppendNumber(Chars& text, uint64_t field, uint64_t value) {
  AppendVarint(text, field << 3U);
  AppendVarint(text, value);
}

// Begins a field whose `size` bytes follow.
inline void AppendHead(Chars& text, uint64_t field, uint64_t size) {
  AppendVarint(text, field << 3U | 2U);
  AppendVarint(text, size);
}

// The fields of one message, in order. Malformed bytes fail with OD_INVALID_ARGUMENT.
class Fields {
 public:
  explicit Fields(std::string_view message) : rest_(message) {}

  bool Next() {
    if (rest_.empty()) return false;
    const uint64_t tag = TakeVarint(rest_);
    const uint64_t type = tag & 7U;
    number_ = tag >> 3U;
    uint64_t size = type == kFixed32 ? 4 : 8;
    if (type == kLengthPrefixed) size = TakeVarint(rest_);
    if (type == kVarint) {
      std::string_view after = rest_;
      TakeVarint(after);
      size = rest_.size() - after.size();
    }
    Check(number_ > 0 && size <= rest_.size() && (type <= kLengthPrefixed || type == kFixed32));
    bytes_ = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return true;
  }
  uint64_t number() const { return number_; }
  // The field's value. One number thus looks like a packed list of one.
  std::string_view bytes() const { return bytes_; }

  static uint64_t TakeVarint(std::string_view& bytes) {
    uint64_t value = 0;
    for (uint32_t shift = 0;; shift += 7) {
      Check(!bytes.empty() && shift < 64);
      const auto byte = static_cast<uint8_t>(bytes[0]);
      bytes.remove_prefix(1);
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
  }
  static void Check(bool is_well_formed) {
    od::Require(is_well_formed, "the input is no serialized Example or tensor, or is cut short");
  }

 private:
  enum WireType : uint8_t { kVarint, kFixed64, kLengthPrefixed, kFixed32 = 5 };

  std::string_view rest_;
  std::string_view bytes_;
  uint64_t number_ = 0;
};

// An Example's features and a SequenceExample's context are one field, and its feature lists
// another.
enum class Section : uint8_t { kFeatures = 1, kFeatureLists = 2 };

// Calls `visit(key, value)` for each entry of a section.
template <class Visit>
void ForEachEntry(std::string_view example, Section section, const Visit& visit) {
  for (Fields top(example); top.Next();) {
    if (top.number() != static_cast<uint64_t>(section)) continue;
    for (Fields map(top.bytes()); map.Next();) {
      if (map.number() != 1) continue;
      std::array<std::string_view, 2> entry;
      for (Fields part(map.bytes()); part.Next();) {
        if (part.number() <= 2) entry[part.number() - 1] = part.bytes();
      }
      visit(entry[0], entry[1]);
    }
  }
}

// A list of strings, floats or int64s.
class Feature {
 public:
  Feature() = default;
  explicit Feature(std::string_view message) {
    static constexpr std::array<od_dtype, 3> kKinds = {OD_STRING, OD_FLOAT32, OD_INT64};
    for (Fields kind(message); kind.Next();) {
      if (kind.number() > kKinds.size()) continue;
      dtype_ = kKinds[kind.number() - 1];
      list_ = kind.bytes();
    }
    for (Fields values(list_); values.Next();) {
      if (values.number() == 1) size_ += CountValues(values.bytes());
    }
  }

  // OD_NO_DTYPE if the feature is absent, or of no kind.
  od_dtype dtype() const { return dtype_; }
  int64_t size() const { return size_; }

  // Strings point into the message.
  void CopyTo(void* elements) const {
    for (Fields values(list_); values.Next();) {
      if (values.number() != 1) continue;
      std::string_view bytes = values.bytes();
      if (dtype_ == OD_STRING) {
        elements = Put(od::String(bytes), elements);
      } else if (dtype_ == OD_FLOAT32) {
        elements = std::ranges::copy(bytes, static_cast<char*>(elements)).out;
      } else {
        while (!bytes.empty()) elements = Put(Fields::TakeVarint(bytes), elements);
      }
    }
  }

 private:
  // A field is one string, or packed numbers. Only the last byte of a varint lacks the high bit.
  int64_t CountValues(std::string_view bytes) const {
    if (dtype_ == OD_STRING) return 1;
    if (dtype_ == OD_INT64)
      return std::ranges::count_if(bytes, [](uint8_t byte) { return byte < 0x80; });
    Fields::Check(bytes.size() % sizeof(float) == 0);
    return bytes.size() / sizeof(float);
  }
  template <class T>
  static void* Put(T value, void* place) {
    *static_cast<T*>(place) = value;
    return static_cast<T*>(place) + 1;
  }

  od_dtype dtype_ = OD_NO_DTYPE;
  std::string_view list_;
  int64_t size_ = 0;
};

}  // namespace portable
