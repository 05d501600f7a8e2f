// Making strings, and reading numbers and characters from them.
#pragma once

#include "drivers/basics.h"

namespace portable {

using Strings = od::In<od::String>;

// Strings built piece by piece. A kernel keeps one as a member, so that its memory is used again
// and outlives the call, as an output's strings must.
class StringBuilder {
 public:
  void Clear() {
    bytes_.clear();
    ends_.clear();
  }
  // What is appended to this goes into the string under construction.
  std::string& text() { return bytes_; }
  void End() { ends_.push_back(bytes_.size()); }
  int64_t size() const { return std::ssize(ends_); }

  // `dims` must have size() elements.
  void Output(od::Call& call, int index, od::Dims dims) const;

  // Sets output 0 to what `make(i, text)` appends to `text` for each element i.
  template <class Make>
  void Map(od::Call& call, od::Dims dims, const Make& make) {
    Clear();
    const od::Out<od::String> output = call.Output(0, dims);
    for (int64_t i = 0; i < output.size(); ++i) {
      make(i, bytes_);
      End();
    }
    CopyTo(output.data());
  }

 private:
  void CopyTo(od::String* strings) const;

  std::string bytes_;
  std::vector<size_t> ends_;
};

constexpr bool IsSpace(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
std::string_view Strip(std::string_view text);

// Writes the float or 32- or 64-bit integer that `text` spells, or returns false. Spaces around it
// are ignored.
bool ParseNumber(std::string_view text, od_dtype dtype, void* element);

constexpr bool IsUtf8Tail(char c) { return (static_cast<uint8_t>(c) & 0xc0U) == 0x80U; }
// Removes the first character of `text`, which is not empty. Gives -1 for a malformed one.
int32_t TakeCodePoint(std::string_view& text);
void AppendUtf8(std::string& text, uint32_t code_point);

// The first `most` elements, or all if that is negative, with spaces between them.
std::string Summary(od::Tensor tensor, int64_t most);

}  // namespace portable
