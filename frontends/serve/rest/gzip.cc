#include "serve/rest/gzip.h"

#include <zlib.h>

#include <array>

namespace opdock::serve {

void Gunzip(Call& call, const Limits& limits) {
  constexpr int kGzipOrZlib = 32 + MAX_WBITS;
  constexpr size_t kStep = 64 << 10;
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(call.body.data()),
                  .avail_in = static_cast<uInt>(call.body.size())};
  if (inflateInit2(&stream, kGzipOrZlib) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> cleanup(&stream, inflateEnd);

  std::string text;
  std::array<char, kStep> part;
  for (int result = Z_OK; result != Z_STREAM_END || stream.avail_in > 0;) {
    if (result == Z_STREAM_END) inflateReset(&stream);  // another member follows
    stream.next_out = reinterpret_cast<Bytef*>(part.data());
    stream.avail_out = kStep;
    result = inflate(&stream, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END) {
      Refuse("the body is not the gzip that its Content-Encoding says, or is cut short");
    }
    text.append(part.data(), kStep - stream.avail_out);
    if (std::ssize(text) > limits.request_bytes) {
      Fail(Code::kResourceExhausted,
           "the request unpacks to more than {} bytes; send fewer rows at a time, or raise "
           "--max_request_bytes",
           limits.request_bytes);
    }
    call.Hold(kStep - stream.avail_out);
  }
  call.body = std::move(text);
}

}  // namespace opdock::serve
