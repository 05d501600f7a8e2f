// BMP without compression. As in TensorFlow, a pixel of one byte is a grey, whatever the palette.
#include <cstring>

#include "formats/formats.h"

namespace images {
namespace {

// Where the header has its fields.
constexpr size_t kPixelsStartAt = 10;
constexpr size_t kWidthAt = 18;
constexpr size_t kHeightAt = 22;
constexpr size_t kBitsAt = 28;
constexpr size_t kShortestHeader = 32;

template <class T>
int64_t Field(std::string_view file, size_t place) {
  T value{};
  std::memcpy(&value, file.data() + place, sizeof value);
  return value;
}

// The file has blue, green, red and perhaps alpha, or one grey.
void ConvertPixel(const uint8_t* stored, int64_t stored_channels, uint8_t* pixel,
                  int64_t channels) {
  for (int64_t c = 0; c < std::min<int64_t>(channels, 3); ++c) {
    pixel[c] = stored_channels == 1 ? stored[0] : stored[2 - c];
  }
  if (channels == 4) pixel[3] = stored_channels == 4 ? stored[3] : 255;
}

}  // namespace

void DecodeBmp(const Decoding& job) {
  od::Require(job.channels != 1, "channels must be 0, 3 or 4 for a BMP image");
  od::Require(job.file.size() >= kShortestHeader, "the BMP image ends within its header");
  const int64_t start = Field<uint32_t>(job.file, kPixelsStartAt);
  const int64_t width = Field<int32_t>(job.file, kWidthAt);
  const int64_t upward_height = Field<int32_t>(job.file, kHeightAt);  // negative from the top down
  const int64_t height = std::abs(upward_height);
  const int64_t bits = Field<uint16_t>(job.file, kBitsAt);
  od::Require(bits == 8 || bits == 24 || bits == 32,
              "a BMP image must have 8, 24 or 32 bits a pixel, but has ", bits);
  od::Require(width > 0 && height > 0, "the BMP image has no pixels");

  const int64_t stored_channels = bits / 8;
  const int64_t pitch = (width * stored_channels + 3) / 4 * 4;
  const int64_t bytes = std::ssize(job.file) - start;
  od::Require(bytes % pitch == 0 && bytes / pitch == height, "the BMP image claims ", height,
              " rows of ", pitch, " bytes, but holds ", bytes,
              " bytes; it is damaged or compressed");

  const int64_t channels = job.channels != 0 ? job.channels : stored_channels;
  uint8_t* pixel = job.allocate({1, height, width, channels});
  const auto* rows = reinterpret_cast<const uint8_t*>(job.file.data()) + start;
  for (int64_t y = 0; y < height; ++y) {
    const uint8_t* row = rows + (upward_height > 0 ? height - 1 - y : y) * pitch;
    for (int64_t x = 0; x < width; ++x, pixel += channels) {
      ConvertPixel(row + x * stored_channels, stored_channels, pixel, channels);
    }
  }
}

}  // namespace images
