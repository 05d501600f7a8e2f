// Making strings, and reading numbers and characters from them.
#pragma once

#include <string>
#include <vector>

#include "drivers/basics.h"
#include "drivers/scratch_memory.h"

namespace portable {

using Strings = od::In<od::String>;
using Chars = std::pmr::string;

// Strings built piece by piece, in scratch memory.
class StringBuilder {
 public:
  explicit StringBuilder(od::Call& call);
  StringBuilder(const StringBuilder&) = delete;
  StringBuilder& operator=(const StringBuilder&) = delete;

  // What is appended to this goes into the string under construction.
  Chars& text() { return bytes_; }
  void End() { ends_.push_back(bytes_.size()); }
  int64_t size() const { return std::ssize(ends_); }
  // `output` must have size() elements.
  void CopyTo(od::Out<od::String> output) const;

 private:
  ScratchMemory memory_;
  Chars bytes_{&memory_};
  std::pmr::vector<size_t> ends_{&memory_};
};

// Sets output 0 to what `make(i, text)` appends to `text` for each element i.
template <class Make>
void OutputStrings(od::Call& call, od::Dims dims, const Make& make) {
  const od::Out<od::String> output = call.Output(0, dims);
  StringBuilder strings(call);
  for (int64_t i = 0; i < output.size(); ++i) {
    make(i, strings.text());
    strings.End();
  }
  strings.CopyTo(output);
}

// Sets each element to the pieces that `pieces(i, emit)` emits for it, all in one block of scratch.
template <class Pieces>
void Compose(od::Call& call, od::Dims dims, const Pieces& pieces) {
  const od::Out<od::String> output = call.Output<od::String>(0, dims);
  size_t bytes = 0;
  for (int64_t i = 0; i < output.size(); ++i) {
    pieces(i, [&](std::string_view piece) { bytes += piece.size(); });
  }
  char* next = call.Scratch<char>(bytes).data();
  for (int64_t i = 0; i < output.size(); ++i) {
    const char* start = next;
    pieces(i, [&](std::string_view piece) { next = std::copy(piece.begin(), piece.end(), next); });
    output[i] = std::string_view(start, next - start);
  }
}

constexpr bool IsSpace(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
std::string_view Strip(std::string_view text);

// Writes the float or 32- or 64-bit integer that `text` spells, or returns false. Spaces around it
// are ignored.
bool ParseNumber(std::string_view text, od_dtype dtype, void* element);

constexpr bool IsUtf8Tail(char c) { return (static_cast<uint8_t>(c) & 0xc0U) == 0x80U; }
// Removes the first character of `text`, which is not empty. Gives -1 for a malformed one.
int32_t TakeCodePoint(std::string_view& text);
void AppendUtf8(Chars& text, uint32_t code_point);

// The first `most` elements, or all if that is negative, with spaces between them. It is cut
// short at 16 MiB.
std::string Summary(od::Tensor tensor, int64_t most);

}  // namespace portable
