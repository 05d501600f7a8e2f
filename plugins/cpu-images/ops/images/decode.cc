// Decoding image files. A file's first bytes tell its format, so DecodeJpeg reads a PNG too.
#include <opdock/plugin/registration.hpp>

#include "formats/formats.h"

namespace images {
namespace {

enum class Format : uint8_t { kJpeg, kPng, kGif, kBmp };

Format FormatOf(std::string_view file) {
  if (file.starts_with("\xff\xd8\xff")) return Format::kJpeg;
  if (file.starts_with("\x89PNG\r\n\x1a\n")) return Format::kPng;
  if (file.starts_with("GIF8")) return Format::kGif;
  if (file.starts_with("BM")) return Format::kBmp;
  od::Fail(OD_INVALID_ARGUMENT, "the ", file.size(),
           " bytes of the contents are no JPEG, PNG, GIF or BMP image");
}

JpegReading JpegOptionsOf(const od::Node& node) {
  if (!node.Has("ratio")) return {};
  const int64_t ratio = node.Int("ratio");
  od::Require(ratio == 1 || ratio == 2 || ratio == 4 || ratio == 8,
              "ratio must be 1, 2, 4 or 8, but is ", ratio);
  const std::string_view method = node.Str("dct_method");
  od::Require(method.empty() || method == "INTEGER_FAST" || method == "INTEGER_ACCURATE",
              "dct_method must be empty, INTEGER_FAST or INTEGER_ACCURATE");
  return {.ratio = static_cast<int>(ratio),
          .fancy_upscaling = node.Bool("fancy_upscaling"),
          .accurate_dct = method == "INTEGER_ACCURATE",
          .recovers = node.Bool("try_recover_truncated"),
          .acceptable_fraction = node.Float("acceptable_fraction")};
}

Window WindowArgument(od::In<int32_t> window) {
  od::Require(window.rank() == 1 && window.size() == 4,
              "crop_window must have shape [4], but has shape ", window.dims());
  return {window[0], window[1], window[2], window[3]};
}

// Floats lie in [0, 1]. As in TensorFlow, a byte becomes the high half of a uint16.
template <class Sample>
void ConvertSamples(const Sample* samples, od::MutableTensor image) {
  if (image.dtype() == OD_UINT16) {
    const od::Out<uint16_t> wide = image;
    for (int64_t i = 0; i < wide.size(); ++i) wide[i] = static_cast<uint16_t>(samples[i] * 256);
    return;
  }
  constexpr float kScale = 1.0F / std::numeric_limits<Sample>::max();
  const od::Out<float> fractions = image;
  for (int64_t i = 0; i < fractions.size(); ++i) {
    fractions[i] = static_cast<float>(samples[i]) * kScale;
  }
}

class Decode {
 public:
  explicit Decode(const od::Node& node)
      : op_(node.op()),
        dtype_(node.output(0).dtype()),
        channels_(node.Has("channels") ? node.Int("channels") : 3),
        all_frames_(!node.Has("expand_animations") || node.Bool("expand_animations")),
        jpeg_(JpegOptionsOf(node)) {
    od::Require(channels_ == 0 || channels_ == 1 || channels_ == 3 || channels_ == 4,
                "channels must be 0, 1, 3 or 4, but is ", channels_);
  }

  void operator()(od::Call& call, od::In<od::String> contents) const {
    const std::string_view file = contents.Scalar("contents");
    const Format format = FormatOf(file);
    od::Require(Takes(format), "the image is not of a format that ", op_,
                " takes; DecodeImage takes all");
    const bool is_wide = format == Format::kPng && dtype_ != OD_UINT8;
    const od_dtype sample_dtype = is_wide ? OD_UINT16 : OD_UINT8;

    std::optional<od::MutableTensor> image;
    std::byte* samples = nullptr;
    const auto allocate = [&](const ImageSize& size) {
      image = call.Output(0, DimsOf(format, size));
      samples = image->mutable_bytes();
      if (dtype_ != sample_dtype) {
        samples = call.Temporary(sample_dtype, image->dims()).mutable_bytes();
      }
      return reinterpret_cast<uint8_t*>(samples);
    };
    Read(format, {call, file, channels_, allocate}, is_wide);

    if (!image || dtype_ == sample_dtype) return;
    if (is_wide) return ConvertSamples(reinterpret_cast<const uint16_t*>(samples), *image);
    ConvertSamples(reinterpret_cast<const uint8_t*>(samples), *image);
  }

 private:
  bool Takes(Format format) const {
    if (op_ == "DecodeImage") return true;
    if (op_ == "DecodeAndCropJpeg") return format == Format::kJpeg;
    return (op_ == "DecodeBmp") == (format == Format::kBmp);
  }

  od::DimVector DimsOf(Format format, const ImageSize& size) const {
    if (op_ == "DecodeGif" || (op_ == "DecodeImage" && format == Format::kGif && all_frames_)) {
      return {size.frames, size.height, size.width, size.channels};
    }
    od::Require(size.frames == 1, "the image has ", size.frames,
                " frames; use DecodeGif or DecodeImage for an animation");
    return {size.height, size.width, size.channels};
  }

  void Read(Format format, const Decoding& job, bool is_wide) const {
    switch (format) {
      case Format::kPng: return DecodePng(job, is_wide ? 16 : 8);
      case Format::kGif: return DecodeGif(job, all_frames_);
      case Format::kBmp: return DecodeBmp(job);
      case Format::kJpeg: break;
    }
    JpegReading options = jpeg_;
    if (job.call.input_count() > 1) options.crop = WindowArgument(job.call.input(1));
    DecodeJpeg(job, options);
  }

  std::string op_;
  od_dtype dtype_;
  int64_t channels_;
  bool all_frames_;
  JpegReading jpeg_;
};

template <class T>
struct JpegShape {
  void operator()(od::Call& call, od::In<od::String> contents) const {
    const ImageSize size = MeasureJpeg(call, contents.Scalar("contents"));
    const od::Out<T> shape = call.Output<T>(0, od::DimVector{3});
    shape[0] = static_cast<T>(size.height);
    shape[1] = static_cast<T>(size.width);
    shape[2] = static_cast<T>(size.channels);
  }
};

}  // namespace

void RegisterImagesDecode(od::Plugin& plugin) {
  for (const char* op :
       {"DecodeImage", "DecodeJpeg", "DecodeAndCropJpeg", "DecodePng", "DecodeGif", "DecodeBmp"}) {
    plugin.Kernel<Decode>(op);
  }
  plugin.Kernel<JpegShape>("ExtractJpegShape", "output_type", od::Types<int32_t, int64_t>{});
}

}  // namespace images
