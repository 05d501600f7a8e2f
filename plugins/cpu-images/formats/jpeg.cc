// JPEG, through libjpeg-turbo.
#include <cstdio>  // jpeglib.h needs it first
#include <cstring>
#include <memory>

// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "formats/formats.h"

namespace images {
namespace {

[[noreturn]] void ThrowJpegError(j_common_ptr codec) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  codec->err->format_message(codec, message.data());
  if (codec->err->msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
  od::Fail(OD_INVALID_ARGUMENT, "the JPEG image is not valid: ", message.data());
}

// Inks to light. Adobe's programs store the inks inverted.
void CmykToRgb(const uint8_t* inks, bool is_inverted, int64_t pixels, uint8_t* rgb) {
  const auto light = [&](uint8_t ink) { return is_inverted ? ink : 255 - ink; };
  for (int64_t i = 0; i < pixels; ++i) {
    for (int c = 0; c < 3; ++c) {
      rgb[3 * i + c] = static_cast<uint8_t>(light(inks[4 * i + c]) * light(inks[4 * i + 3]) / 255);
    }
  }
}

class JpegReader {
 public:
  // Reads the header.
  JpegReader(od::Call& call, std::string_view file) : call_(call) {
    codec_.err = jpeg_std_error(&errors_);
    errors_.error_exit = ThrowJpegError;
    errors_.emit_message = NoteWarning;
    codec_.client_data = this;
    jpeg_create_decompress(&codec_);
    owner_.reset(&codec_);
    codec_.progress = &progress_;
    jpeg_mem_src(&codec_, reinterpret_cast<const uint8_t*>(file.data()), file.size());
    jpeg_read_header(&codec_, TRUE);
  }

  ImageSize size() const {
    return {1, codec_.image_height, codec_.image_width, codec_.num_components};
  }

  void Decode(const Decoding& job, const JpegReading& options) {
    const int64_t channels = job.channels != 0 ? job.channels : std::min(codec_.num_components, 3);
    Configure(channels, options);
    const Window window = ChooseWindow(options.crop);
    uint8_t* samples = job.allocate({1, window.height, window.width, channels});
    // For several scans, the library keeps all coefficients on the heap. The limit must grant that.
    if (jpeg_has_multiple_scans(&codec_) != FALSE) {
      call_.Scratch<JCOEF>(size().height * size().width * size().channels);
    }
    jpeg_start_decompress(&codec_);

    // The library widens a window to the left, to the edge of a block.
    auto left = static_cast<JDIMENSION>(window.left);
    if (options.crop) {
      auto width = static_cast<JDIMENSION>(window.width);
      jpeg_crop_scanline(&codec_, &left, &width);
      jpeg_skip_scanlines(&codec_, static_cast<JDIMENSION>(window.top));
    }
    const int64_t pitch = window.width * channels;
    uint8_t* line =
        call_.Scratch<uint8_t>(size_t{codec_.output_width} * codec_.output_components).data();
    const uint8_t* wanted = line + (window.left - left) * codec_.output_components;
    for (int64_t y = 0; y < window.height; ++y) {
      jpeg_read_scanlines(&codec_, &line, 1);
      if (is_cut_short_ && !options.recovers) {
        const double fraction = static_cast<double>(y) / static_cast<double>(window.height);
        od::Require(fraction >= options.acceptable_fraction, "the JPEG image ends after ", y,
                    " of ", window.height, " rows; set try_recover_truncated to accept that");
        std::fill(samples + y * pitch, samples + window.height * pitch, 0);
        return;
      }
      if (codec_.out_color_space == JCS_CMYK) {
        CmykToRgb(wanted, codec_.saw_Adobe_marker != FALSE, window.width, samples + y * pitch);
      } else {
        std::copy_n(wanted, pitch, samples + y * pitch);
      }
    }
  }

 private:
  void Configure(int64_t channels, const JpegReading& options) {
    od::Require(channels == 1 || channels == 3, "a JPEG image gives 1 or 3 channels, but not ",
                channels);
    const bool has_inks =
        codec_.jpeg_color_space == JCS_CMYK || codec_.jpeg_color_space == JCS_YCCK;
    codec_.out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    if (channels == 1) codec_.out_color_space = JCS_GRAYSCALE;
    codec_.do_fancy_upsampling = options.fancy_upscaling ? TRUE : FALSE;
    codec_.dct_method = options.accurate_dct ? JDCT_ISLOW : JDCT_IFAST;
    codec_.scale_num = 1;
    codec_.scale_denom = options.ratio;
    jpeg_calc_output_dimensions(&codec_);
  }

  Window ChooseWindow(const std::optional<Window>& crop) const {
    const Window whole{0, 0, codec_.output_height, codec_.output_width};
    if (!crop) return whole;
    od::Require(crop->top >= 0 && crop->left >= 0 && crop->height > 0 && crop->width > 0 &&
                    crop->top + crop->height <= whole.height &&
                    crop->left + crop->width <= whole.width,
                "crop_window must cover some of the image's ", whole.height, " by ", whole.width,
                " pixels, and nothing outside them");
    return *crop;
  }

  // Other warnings are of flaws that every viewer passes over.
  static void NoteWarning(j_common_ptr codec, int /*level*/) {
    if (codec->err->msg_code != JWRN_JPEG_EOF) return;
    static_cast<JpegReader*>(codec->client_data)->is_cut_short_ = true;
  }

  // Each scan passes over the whole image, however few bytes it has. Usual files have ten.
  static void Supervise(j_common_ptr codec) {
    constexpr int kMostScans = 500;
    const auto& reader = *static_cast<JpegReader*>(codec->client_data);
    od::Require(reader.codec_.input_scan_number <= kMostScans, "the JPEG image has more than ",
                kMostScans, " scans");
    reader.call_.CheckCancelled();
  }

  od::Call& call_;
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{.progress_monitor = Supervise};
  jpeg_decompress_struct codec_{};
  std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner_{
      nullptr, jpeg_destroy_decompress};
  bool is_cut_short_ = false;
};

// A destination that grows as the library fills it.
struct StringDestination : jpeg_destination_mgr {
  StringDestination() : jpeg_destination_mgr{} {
    init_destination = [](j_compress_ptr codec) { Grow(codec); };
    empty_output_buffer = Grow;
    term_destination = [](j_compress_ptr codec) {
      Of(codec).bytes.resize(Of(codec).bytes.size() - codec->dest->free_in_buffer);
    };
  }

  static StringDestination& Of(j_compress_ptr codec) {
    return *static_cast<StringDestination*>(codec->dest);
  }
  static boolean Grow(j_compress_ptr codec) {
    constexpr size_t kLeastGrowth = 4096;
    std::string& all = Of(codec).bytes;
    const size_t used = all.size();
    all.resize(2 * used + kLeastGrowth);
    codec->dest->next_output_byte = reinterpret_cast<JOCTET*>(all.data()) + used;
    codec->dest->free_in_buffer = all.size() - used;
    return TRUE;
  }

  std::string bytes;
};

void SetUpWriting(jpeg_compress_struct& codec, const ImageSize& size, const JpegWriting& options) {
  constexpr uint8_t kInch = 1;
  constexpr uint8_t kCentimetre = 2;
  codec.image_height = static_cast<JDIMENSION>(size.height);
  codec.image_width = static_cast<JDIMENSION>(size.width);
  codec.input_components = static_cast<int>(size.channels);
  codec.in_color_space = size.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&codec);
  codec.optimize_coding = options.optimize_size ? TRUE : FALSE;
  codec.density_unit = options.density_in_centimetres ? kCentimetre : kInch;
  codec.X_density = options.x_density;
  codec.Y_density = options.y_density;
  jpeg_set_quality(&codec, options.quality, TRUE);
  if (options.progressive) jpeg_simple_progression(&codec);
  if (!options.chroma_downsampling) {
    codec.comp_info[0].h_samp_factor = codec.comp_info[0].v_samp_factor = 1;
  }
}

}  // namespace

ImageSize MeasureJpeg(od::Call& call, std::string_view file) {
  return JpegReader(call, file).size();
}

void DecodeJpeg(const Decoding& job, const JpegReading& options) {
  JpegReader(job.call, job.file).Decode(job, options);
}

std::string EncodeJpeg(const uint8_t* samples, const ImageSize& size, const JpegWriting& options) {
  od::Require(std::max(size.height, size.width) <= JPEG_MAX_DIMENSION,
              "a side of a JPEG image has at most ", JPEG_MAX_DIMENSION, " pixels");
  jpeg_error_mgr errors{};
  jpeg_compress_struct codec{};
  codec.err = jpeg_std_error(&errors);
  errors.error_exit = ThrowJpegError;
  jpeg_create_compress(&codec);
  const std::unique_ptr<jpeg_compress_struct, void (*)(j_compress_ptr)> owner(
      &codec, jpeg_destroy_compress);
  StringDestination destination;
  codec.dest = &destination;
  SetUpWriting(codec, size, options);

  jpeg_start_compress(&codec, TRUE);
  if (!options.xmp.empty()) {
    const std::string marker = std::string("http://ns.adobe.com/xap/1.0/") + '\0' + options.xmp;
    jpeg_write_marker(&codec, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(marker.data()),
                      static_cast<unsigned>(marker.size()));
  }
  for (int64_t y = 0; y < size.height; ++y) {
    auto* row = const_cast<uint8_t*>(samples + y * size.width * size.channels);
    jpeg_write_scanlines(&codec, &row, 1);
  }
  jpeg_finish_compress(&codec);
  return std::move(destination.bytes);
}

}  // namespace images
