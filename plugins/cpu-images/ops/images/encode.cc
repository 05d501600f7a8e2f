// Encoding images as files.
#include <opdock/plugin/registration.hpp>

#include "formats/formats.h"

namespace images {
namespace {

// Of the last three axes.
ImageSize SizeOf(od::Tensor image) {
  od::Require(image.rank() >= 3 && od::Product(image.dims().last(3)) > 0,
              "an image must have rows, columns and channels, but has shape ", image.dims());
  const od::Dims dims = image.dims().last(3);
  return {1, dims[0], dims[1], dims[2]};
}

int Quality(int64_t quality) {
  od::Require(quality >= 0 && quality <= 100, "quality must be from 0 to 100, but is ", quality);
  return static_cast<int>(quality);
}

uint16_t Density(int64_t density) {
  od::Require(std::in_range<uint16_t>(density), "a density must be from 0 to 65535, but is ",
              density);
  return static_cast<uint16_t>(density);
}

void OutputJpeg(od::Call& call, od::In<uint8_t> image, const JpegWriting& options) {
  image.RequireRank(3, "the image");
  const ImageSize size = SizeOf(image);
  od::Require(size.channels == 1 || size.channels == 3,
              "a JPEG image has 1 or 3 channels, but not ", size.channels);
  call.Output<od::String>(0, {})[0] = call.Keep(EncodeJpeg(image.data(), size, options));
}

class Jpeg {
 public:
  explicit Jpeg(const od::Node& node)
      : format_(node.Str("format")),
        options_{.quality = Quality(node.Int("quality")),
                 .progressive = node.Bool("progressive"),
                 .optimize_size = node.Bool("optimize_size"),
                 .chroma_downsampling = node.Bool("chroma_downsampling"),
                 .density_in_centimetres = node.Str("density_unit") == "cm",
                 .x_density = Density(node.Int("x_density")),
                 .y_density = Density(node.Int("y_density")),
                 .xmp = std::string(node.Str("xmp_metadata"))} {}

  void operator()(od::Call& call, od::In<uint8_t> image) const {
    od::Require(format_.empty() || SizeOf(image).channels == (format_ == "rgb" ? 3 : 1),
                "an image of shape ", image.dims(), " is not of the format ", format_);
    OutputJpeg(call, image, options_);
  }

 private:
  std::string format_;
  JpegWriting options_;
};

void JpegOfQuality(od::Call& call, od::In<uint8_t> image, od::In<int32_t> quality) {
  OutputJpeg(call, image, {.quality = Quality(quality.Scalar("quality"))});
}

class Png {
 public:
  explicit Png(const od::Node& node) : compression_(node.Int("compression")) {
    od::Require(compression_ >= -1 && compression_ <= 9,
                "compression must be from -1 to 9, but is ", compression_);
  }

  void operator()(od::Call& call, od::Tensor images) const {
    const ImageSize size = SizeOf(images);
    od::Require(size.channels <= 4, "a PNG image has at most 4 channels, but not ", size.channels);
    const int sample_bytes = images.dtype() == OD_UINT16 ? 2 : 1;
    const auto* samples = reinterpret_cast<const uint8_t*>(images.bytes());
    for (od::String& file : call.Output<od::String>(0, images.dims().first(images.rank() - 3))) {
      call.CheckCancelled();
      file = call.Keep(EncodePng(samples, size, 8 * sample_bytes, static_cast<int>(compression_)));
      samples += size.height * size.width * size.channels * sample_bytes;
    }
  }

 private:
  int64_t compression_;
};

}  // namespace

void RegisterImagesEncode(od::Plugin& plugin) {
  plugin.Kernel<Jpeg>("EncodeJpeg");
  plugin.Kernel<JpegOfQuality>("EncodeJpegVariableQuality");
  plugin.Kernel<Png>("EncodePng");
}

}  // namespace images
