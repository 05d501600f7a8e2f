// PNG, through libpng.
#include <png.h>
#include <zlib.h>

#include <cstring>

#include "formats/formats.h"

namespace images {
namespace {

[[noreturn]] void ThrowPngError(png_structp /*codec*/, const char* message) {
  od::Fail(OD_INVALID_ARGUMENT, "the PNG image is not valid: ", message);
}
void IgnoreWarning(png_structp /*codec*/, const char* /*message*/) {}

// The library's two structures, for reading or for writing.
class Codec {
 public:
  explicit Codec(od::Access access) : is_writing_(access == od::Access::kWrite) {
    const auto create = is_writing_ ? png_create_write_struct : png_create_read_struct;
    png = create(PNG_LIBPNG_VER_STRING, nullptr, ThrowPngError, IgnoreWarning);
    info = png_create_info_struct(png);
    if (info != nullptr) return;
    Destroy();
    throw std::bad_alloc();
  }
  ~Codec() { Destroy(); }
  Codec(const Codec&) = delete;
  Codec& operator=(const Codec&) = delete;

  png_structp png;
  png_infop info;

 private:
  void Destroy() {
    if (is_writing_) return png_destroy_write_struct(&png, &info);
    png_destroy_read_struct(&png, &info, nullptr);
  }

  bool is_writing_;
};

void TakeBytes(png_structp png, png_bytep target, size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > rest.size()) png_error(png, "it is cut short");
  std::memcpy(target, rest.data(), count);
  rest.remove_prefix(count);
}

void AppendBytes(png_structp png, png_bytep source, size_t count) {
  static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<char*>(source), count);
}

bool HasTransparentColours(const Codec& codec) {
  return png_get_valid(codec.png, codec.info, PNG_INFO_tRNS) != 0;
}

int64_t OwnChannels(const Codec& codec) {
  if (png_get_color_type(codec.png, codec.info) != PNG_COLOR_TYPE_PALETTE) {
    return png_get_channels(codec.png, codec.info);
  }
  return HasTransparentColours(codec) ? 4 : 3;
}

// Has the library convert to these channels, and to at most so many bits.
void RequestConversions(const Codec& codec, int64_t channels, int bits) {
  png_structp png = codec.png;
  const unsigned type = png_get_color_type(png, codec.info);
  const bool has_colour = (type & PNG_COLOR_MASK_COLOR) != 0;
  const bool has_palette = type == PNG_COLOR_TYPE_PALETTE;
  const bool wants_alpha = channels % 2 == 0;

  if (!wants_alpha) {
    png_set_strip_alpha(png);
  } else if (HasTransparentColours(codec)) {
    png_set_tRNS_to_alpha(png);
  } else if ((type & PNG_COLOR_MASK_ALPHA) == 0) {
    png_set_add_alpha(png, 0xffff, PNG_FILLER_AFTER);
  }
  png_set_packing(png);
  if (bits == 8) png_set_strip_16(png);
  if (bits == 16) png_set_swap(png);
  if (!has_colour) png_set_expand_gray_1_2_4_to_8(png);

  if (has_palette) png_set_palette_to_rgb(png);
  if (channels >= 3 && !has_colour) png_set_gray_to_rgb(png);
  if (channels < 3 && has_colour) {
    png_set_rgb_to_gray(png, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
  }
}

// Repeats each of the first `count` bytes in place, which takes 255 to 65535.
void WidenSamples(uint8_t* samples, int64_t count) {
  for (int64_t i = count - 1; i >= 0; --i) samples[2 * i] = samples[2 * i + 1] = samples[i];
}

}  // namespace

void DecodePng(const Decoding& job, int bits) {
  const Codec codec(od::Access::kRead);
  std::string_view rest = job.file;
  png_set_read_fn(codec.png, &rest, TakeBytes);
  // Compressed comments could grow to a thousand times the file's size.
  png_set_keep_unknown_chunks(codec.png, PNG_HANDLE_CHUNK_NEVER,
                              reinterpret_cast<png_const_bytep>("zTXt\0iTXt"), 2);
  png_read_info(codec.png, codec.info);
  const ImageSize size{1, png_get_image_height(codec.png, codec.info),
                       png_get_image_width(codec.png, codec.info),
                       job.channels != 0 ? job.channels : OwnChannels(codec)};
  uint8_t* samples = job.allocate(size);

  const int bits_read = png_get_bit_depth(codec.png, codec.info) == 16 ? bits : 8;
  RequestConversions(codec, size.channels, bits_read);
  const int passes = png_set_interlace_handling(codec.png);
  png_read_update_info(codec.png, codec.info);
  const int64_t pitch = size.width * size.channels * bits_read / 8;
  od::Require(std::cmp_equal(png_get_rowbytes(codec.png, codec.info), pitch),
              "the PNG image cannot be read with ", size.channels, " channels");
  for (int pass = 0; pass < passes; ++pass) {
    for (int64_t y = 0; y < size.height; ++y) {
      job.call.CheckCancelled();
      png_read_row(codec.png, samples + y * pitch, nullptr);
    }
  }
  png_read_end(codec.png, nullptr);
  if (bits_read < bits) WidenSamples(samples, size.height * pitch);
}

std::string EncodePng(const uint8_t* samples, const ImageSize& size, int bits, int compression) {
  constexpr std::array kTypes = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                 PNG_COLOR_TYPE_RGB_ALPHA};
  od::Require(std::max(size.height, size.width) <= PNG_USER_WIDTH_MAX,
              "a side of a PNG image has at most ", PNG_USER_WIDTH_MAX, " pixels");
  const Codec codec(od::Access::kWrite);
  std::string file;
  png_set_write_fn(codec.png, &file, AppendBytes, [](png_structp /*nothing to flush*/) {});
  png_set_compression_level(codec.png, compression);
  png_set_compression_mem_level(codec.png, MAX_MEM_LEVEL);
  png_set_IHDR(codec.png, codec.info, static_cast<uint32_t>(size.width),
               static_cast<uint32_t>(size.height), bits, kTypes.at(size.channels - 1),
               PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  png_write_info(codec.png, codec.info);
  if (bits == 16) png_set_swap(codec.png);
  const int64_t pitch = size.width * size.channels * bits / 8;
  for (int64_t y = 0; y < size.height; ++y) png_write_row(codec.png, samples + y * pitch);
  png_write_end(codec.png, nullptr);
  return file;
}

}  // namespace images
