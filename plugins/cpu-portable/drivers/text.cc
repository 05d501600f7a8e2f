#include "drivers/text.h"

#include <charconv>

namespace portable {
namespace {

template <class T>
bool Parse(std::string_view text, T& value) {
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if constexpr (std::is_floating_point_v<T>) {
    // Too large is an infinity, and too small a zero.
    if (stop == end && error == std::errc::result_out_of_range) {
      const size_t exponent = text.find_first_of("eE");
      const bool is_small = exponent != std::string_view::npos
                                ? text[exponent + 1] == '-'
                                : text[text.find_first_not_of("-0")] == '.';
      value = (text[0] == '-' ? -1 : 1) * (is_small ? T{0} : std::numeric_limits<T>::infinity());
      return true;
    }
  }
  return stop == end && error == std::errc();
}

}  // namespace

StringBuilder::StringBuilder(od::Call& call) : memory_(call) {
  // A short string would lie within the builder, which the output outlives.
  constexpr size_t kFirstRoom = 1000;
  bytes_.reserve(kFirstRoom);
}

void StringBuilder::CopyTo(od::Out<od::String> output) const {
  od::String* strings = output.data();
  size_t begin = 0;
  for (const size_t end : ends_) {
    *strings++ = std::string_view(bytes_.data() + begin, end - begin);
    begin = end;
  }
}

std::string_view Strip(std::string_view text) {
  while (!text.empty() && IsSpace(text.front())) text.remove_prefix(1);
  while (!text.empty() && IsSpace(text.back())) text.remove_suffix(1);
  return text;
}

bool ParseNumber(std::string_view text, od_dtype dtype, void* element) {
  text = Strip(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  bool parsed = false;
  Dispatch(dtype, od::Types<float, double, int32_t, int64_t, uint32_t, uint64_t>{},
           [&]<class T>() { parsed = Parse(text, *static_cast<T*>(element)); });
  return parsed;
}

int32_t TakeCodePoint(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  text.remove_prefix(1);
  if (lead < 0x80) return lead;
  if (lead < 0xc2 || lead > 0xf4) return -1;
  const int tails = std::countl_one(lead) - 1;
  // The second byte's range rules out overlong forms, surrogates and all past U+10FFFF.
  uint8_t low = 0x80;
  uint8_t high = 0xbf;
  if (lead == 0xe0) low = 0xa0;
  if (lead == 0xf0) low = 0x90;
  if (lead == 0xed) high = 0x9f;
  if (lead == 0xf4) high = 0x8f;
  uint32_t code_point = lead & (0x3fU >> tails);
  for (int i = 0; i < tails; ++i, low = 0x80, high = 0xbf) {
    const auto byte = static_cast<uint8_t>(text.empty() ? 0 : text[0]);
    if (byte < low || byte > high) return -1;
    code_point = code_point << 6U | (byte & 0x3fU);
    text.remove_prefix(1);
  }
  return static_cast<int32_t>(code_point);
}

void AppendUtf8(Chars& text, uint32_t code_point) {
  static constexpr std::array<uint32_t, 4> kLeads = {0, 0xc0, 0xe0, 0xf0};
  static constexpr std::array<uint32_t, 3> kLimits = {0x80, 0x800, 0x10000};  // by number of tails
  int tails = 0;
  while (tails < 3 && code_point >= kLimits[tails]) ++tails;
  text += static_cast<char>(kLeads[tails] | code_point >> 6 * tails);
  while (tails-- > 0) text += static_cast<char>(0x80U | (code_point >> 6 * tails & 0x3fU));
}

std::string Summary(od::Tensor tensor, int64_t most) {
  constexpr auto kPrintable = kReals + od::Types<bool, od::String>{};
  if (!IsAmong(tensor.dtype(), kPrintable)) {
    return od::Text(od::NameOf(tensor.dtype()), tensor.dims());
  }
  constexpr size_t kLongest = size_t{16} << 20U;
  std::string text;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (i == most || text.size() > kLongest) return text + "...";
    if (i > 0) text += ' ';
    Dispatch(tensor.dtype(), kPrintable,
             [&]<class T>() { text += od::Text(od::Wide<T>(Elements<T>(tensor)[i])); });
  }
  return text;
}

}  // namespace portable
