#include "string_layout.h"

#include <optional>

#include "status.h"

namespace opdock::tf {
namespace {

static_assert(sizeof(TF_TString) == 24);

// The text of a whole entry of the old layout: its length as a varint, and then its bytes. Some
// writers leave out the varint's continuation bits, so the entry's size decides where it ends.
std::optional<std::string_view> TextOfEntry(std::string_view entry) {
  constexpr size_t kLongestVarint = 8;
  uint64_t size = 0;
  for (size_t i = 0; i < std::min(entry.size(), kLongestVarint); ++i) {
    size |= uint64_t{static_cast<uint8_t>(entry[i]) & 0x7FU} << (7 * i);
    if (size == entry.size() - i - 1) return entry.substr(i + 1);
  }
  return std::nullopt;
}

// The old layout is `count` offsets of 8 bytes, and then the entries. Nothing marks it, so it is
// taken only if it accounts for every byte.
std::optional<std::vector<String>> ParseOldLayout(std::string_view bytes, size_t count) {
  if (count == 0 || bytes.size() / (sizeof(uint64_t) + 1) < count) return std::nullopt;
  const std::string_view entries = bytes.substr(count * sizeof(uint64_t));
  const auto offset = [&](size_t i) {
    uint64_t value = entries.size();
    if (i < count) memcpy(&value, bytes.data() + i * sizeof value, sizeof value);
    return value;
  };
  if (offset(0) != 0) return std::nullopt;
  std::vector<String> texts;
  for (size_t i = 0; i < count; ++i) {
    if (offset(i + 1) <= offset(i) || offset(i + 1) > entries.size()) return std::nullopt;
    const auto text = TextOfEntry(entries.substr(offset(i), offset(i + 1) - offset(i)));
    if (!text) return std::nullopt;
    texts.emplace_back(*text);
  }
  return texts;
}

}  // namespace

std::shared_ptr<void> AllocateStrings(int64_t count, size_t length) {
  const size_t needed = count * sizeof(TF_TString);
  void* elements = calloc(std::max({length, needed, size_t{1}}), 1);
  if (elements == nullptr) throw std::bad_alloc();
  return {elements, [=](void* data) {
            if (length >= needed && !ParseOldLayout(BytesOf(data, length), count)) {
              std::for_each_n(static_cast<TF_TString*>(data), count,
                              [](TF_TString& string) { TF_TString_Dealloc(&string); });
            }
            free(data);
          }};
}

std::shared_ptr<void> WriteStrings(const Tensor& strings) {
  std::shared_ptr<void> elements =
      AllocateStrings(strings.size(), strings.size() * sizeof(TF_TString));
  auto* next = static_cast<TF_TString*>(elements.get());
  for (const std::string_view text : strings.values<String>()) {
    TF_TString_Copy(next, text.data(), text.size());
    if (TF_TString_GetSize(next++) != text.size()) throw std::bad_alloc();
  }
  return elements;
}

Tensor ReadStrings(const Tensor& like, const void* data, size_t length) {
  const size_t count = like.size();
  if (const auto old = ParseOldLayout(BytesOf(data, length), count)) {
    return Tensor::Of(like.shape(), *old);
  }
  Require(length / sizeof(TF_TString) >= count,
          "a tensor of {} strings needs {} bytes of TF_TString, but has {}", count,
          count * sizeof(TF_TString), length);
  std::vector<String> texts;
  texts.reserve(count);
  for (const TF_TString& string : std::span(static_cast<const TF_TString*>(data), count)) {
    texts.emplace_back(BytesOf(TF_TString_GetDataPointer(&string), TF_TString_GetSize(&string)));
  }
  return Tensor::Of(like.shape(), texts);
}

extern "C" {

void TF_StringInit(TF_TString* string) { TF_TString_Init(string); }
void TF_StringDealloc(TF_TString* string) { TF_TString_Dealloc(string); }
TF_TString_Type TF_StringGetType(const TF_TString* string) { return TF_TString_GetType(string); }
size_t TF_StringGetSize(const TF_TString* string) { return TF_TString_GetSize(string); }
size_t TF_StringGetCapacity(const TF_TString* string) { return TF_TString_GetCapacity(string); }

const char* TF_StringGetDataPointer(const TF_TString* string) {
  return TF_TString_GetDataPointer(string);
}

void TF_StringCopy(TF_TString* string, const char* text, size_t size) {
  TF_TString_Copy(string, text, size);
}

void TF_StringAssignView(TF_TString* string, const char* text, size_t size) {
  TF_TString_AssignView(string, text, size);
}

}  // extern "C"
}  // namespace opdock::tf
