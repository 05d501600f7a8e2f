// Image files, to and from rows of pixels. A damaged file fails with OD_INVALID_ARGUMENT.
//
// libjpeg and libpng report a failure to a callback that may not return. Ours throw. That needs
// unwind tables for the libraries' frames, which compilers for x86-64 and 64-bit Arm always write.
#pragma once

#include <opdock/plugin/call.hpp>

#include <functional>
#include <optional>

namespace images {

struct ImageSize {
  int64_t frames = 1;
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;
};

// What each decoder is given.
struct Decoding {
  od::Call& call;
  std::string_view file;
  int64_t channels;  // 1, 3 or 4; or 0 for the file's own
  // Gives room for the samples, or throws if they pass the memory limit. A decoder calls it once,
  // before it takes any memory that grows with the image.
  std::function<uint8_t*(const ImageSize&)> allocate;
};

struct Window {
  int64_t top;
  int64_t left;
  int64_t height;
  int64_t width;
};

struct JpegReading {
  int ratio = 1;  // by which both sides shrink
  bool fancy_upscaling = true;
  bool accurate_dct = false;
  // A file that is cut short is completed in grey if it is to be recovered. Otherwise it must hold
  // this fraction of its rows, and the others are black.
  bool recovers = false;
  float acceptable_fraction = 1;
  std::optional<Window> crop;
};

struct JpegWriting {
  int quality = 95;
  bool progressive = false;
  bool optimize_size = false;
  bool chroma_downsampling = true;
  bool density_in_centimetres = false;
  uint16_t x_density = 300;
  uint16_t y_density = 300;
  std::string xmp;
};

ImageSize MeasureJpeg(od::Call& call, std::string_view file);
void DecodeJpeg(const Decoding& job, const JpegReading& options);
// `bits` is 8 or 16, for each sample.
void DecodePng(const Decoding& job, int bits);
void DecodeGif(const Decoding& job, bool all_frames);
void DecodeBmp(const Decoding& job);

std::string EncodeJpeg(const uint8_t* samples, const ImageSize& size, const JpegWriting& options);
// `compression` is zlib's level, or -1 for its default.
std::string EncodePng(const uint8_t* samples, const ImageSize& size, int bits, int compression);

}  // namespace images
