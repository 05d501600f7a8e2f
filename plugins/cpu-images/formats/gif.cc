// GIF, through giflib. A file is read twice: first for its size alone, and then for its pixels.
//
// As in TensorFlow, the picture is as large as its largest frame, it starts black, and each frame
// is drawn over the one before.
#include <gif_lib.h>

#include <cstring>
#include <memory>

#include "formats/formats.h"

namespace images {
namespace {

constexpr int64_t kChannels = 3;

class GifReader {
 public:
  explicit GifReader(std::string_view file) : rest_(file) {
    int error = 0;
    gif_.reset(DGifOpen(&rest_, TakeBytes, &error));
    if (gif_ == nullptr) Refuse(error);
  }

  // Moves to the next frame, which must then be skipped or drawn. False at the end.
  bool NextFrame() {
    control_.TransparentColor = NO_TRANSPARENT_COLOR;
    GifRecordType type = UNDEFINED_RECORD_TYPE;
    while (!rest_.empty()) {  // some writers leave out the last byte, which only marks the end
      Check(DGifGetRecordType(gif_.get(), &type));
      if (type != EXTENSION_RECORD_TYPE) break;
      ReadExtension();
    }
    if (type != IMAGE_DESC_RECORD_TYPE) return false;
    // Otherwise the library would keep a copy of each frame's header and colours.
    GifFreeSavedImages(gif_.get());
    gif_->ImageCount = 0;
    Check(DGifGetImageDesc(gif_.get()));
    od::Require(frame().Width > 0 && frame().Height > 0, "a frame of the GIF image is empty");
    return true;
  }
  const GifImageDesc& frame() const { return gif_->Image; }

  void SkipFrame() {
    int code_size = 0;
    GifByteType* block = nullptr;
    Check(DGifGetCode(gif_.get(), &code_size, &block));
    while (block != nullptr) Check(DGifGetCodeNext(gif_.get(), &block));
  }

  // `line` has room for a row of the frame.
  void DrawFrame(const ImageSize& size, GifPixelType* line, uint8_t* picture) {
    const auto draw_rows = [&](int first, int step) {
      for (int y = first; y < frame().Height; y += step) {
        Check(DGifGetLine(gif_.get(), line, frame().Width));
        const int64_t row = frame().Top + y;
        if (row < size.height) DrawRow(line, size.width, picture + row * size.width * kChannels);
      }
    };
    if (!frame().Interlace) return draw_rows(0, 1);
    draw_rows(0, 8);
    draw_rows(4, 8);
    draw_rows(2, 4);
    draw_rows(1, 2);
  }

 private:
  struct Close {
    void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
  };

  static int TakeBytes(GifFileType* gif, GifByteType* target, int wanted) {
    auto& rest = *static_cast<std::string_view*>(gif->UserData);
    const size_t count = rest.copy(reinterpret_cast<char*>(target), wanted);
    rest.remove_prefix(count);
    return static_cast<int>(count);
  }

  [[noreturn]] static void Refuse(int error) {
    const char* reason = GifErrorString(error);
    od::Fail(OD_INVALID_ARGUMENT,
             "the GIF image is not valid: ", reason != nullptr ? reason : "it is damaged");
  }
  void Check(int result) const {
    if (result == GIF_ERROR) Refuse(gif_->Error);
  }

  void ReadExtension() {
    int code = 0;
    GifByteType* block = nullptr;  // its first byte is its length
    Check(DGifGetExtension(gif_.get(), &code, &block));
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr) {
      DGifExtensionToGCB(block[0], block + 1, &control_);
    }
    while (block != nullptr) Check(DGifGetExtensionNext(gif_.get(), &block));
  }

  void DrawRow(const GifPixelType* line, int64_t width, uint8_t* row) const {
    const ColorMapObject* palette =
        frame().ColorMap != nullptr ? frame().ColorMap : gif_->SColorMap;
    od::Require(palette != nullptr, "a frame of the GIF image has no palette");
    const int64_t left = frame().Left;
    const int64_t end = std::min(left + frame().Width, width);
    for (int64_t x = left; x < end; ++x) {
      const int index = line[x - left];
      if (index == control_.TransparentColor) continue;
      od::Require(index < palette->ColorCount, "the GIF image has a colour outside its palette");
      std::memcpy(row + x * kChannels, &palette->Colors[index], kChannels);
    }
  }

  std::string_view rest_;
  std::unique_ptr<GifFileType, Close> gif_;
  GraphicsControlBlock control_{};
};

ImageSize MeasureGif(std::string_view file, bool all_frames) {
  ImageSize size{.frames = 0, .channels = kChannels};
  GifReader reader(file);
  while ((all_frames || size.frames == 0) && reader.NextFrame()) {
    ++size.frames;
    size.height = std::max<int64_t>(size.height, reader.frame().Height);
    size.width = std::max<int64_t>(size.width, reader.frame().Width);
    reader.SkipFrame();
  }
  od::Require(size.frames > 0, "the GIF image has no frame");
  return size;
}

}  // namespace

void DecodeGif(const Decoding& job, bool all_frames) {
  od::Require(job.channels == 0 || job.channels == kChannels,
              "a GIF image gives 3 channels, but not ", job.channels);
  const ImageSize size = MeasureGif(job.file, all_frames);
  uint8_t* picture = job.allocate(size);
  const int64_t bytes = size.height * size.width * kChannels;
  GifPixelType* line = job.call.Scratch<GifPixelType>(size.width).data();

  GifReader reader(job.file);
  for (int64_t i = 0; i < size.frames; ++i, picture += bytes) {
    job.call.CheckCancelled();
    od::Require(reader.NextFrame() && reader.frame().Width <= size.width,
                "the GIF image is not valid: a frame ends before its data");
    if (i == 0) std::fill_n(picture, bytes, 0);
    if (i > 0) std::copy_n(picture - bytes, bytes, picture);
    reader.DrawFrame(size, line, picture);
  }
}

}  // namespace images
