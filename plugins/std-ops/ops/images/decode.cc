// Decoding image files.
#include "definitions.h"

namespace std_ops {
namespace {

// Of a node whose input 0 is a file.
int64_t DecodedChannels(const Inference& node) {
  RequireScalar(node.shape(0), "contents");
  const int64_t channels = node.Int("channels");
  od::Require(channels >= 0, "channels may not be negative, but is ", channels);
  return channels == 0 ? kUnknown : channels;
}

void DecodedShape(Inference& node) { node.Set(0, {kUnknown, kUnknown, DecodedChannels(node)}); }

// An animation has one more axis.
void AnyDecodedShape(Inference& node) {
  DecodedChannels(node);
  if (!node.Bool("expand_animations")) DecodedShape(node);
}

void DecodedFramesShape(Inference& node) {
  RequireScalar(node.shape(0), "contents");
  node.Set(0, {kUnknown, kUnknown, kUnknown, 3});
}

void DecodedWindowShape(Inference& node) {
  MergeSizes(Length(node.shape(1), "crop_window"), 4, "crop_window's given and wanted lengths");
  const Ints window = PartialValues(node.input(1)).value_or(Ints(4, kUnknown));
  const auto side = [&](int i) { return std::max(window.at(i), kUnknown); };
  node.Set(0, {side(2), side(3), DecodedChannels(node)});
}

void JpegSizesShape(Inference& node) {
  RequireScalar(node.shape(0), "contents");
  node.Set(0, {3});
}

}  // namespace

void RegisterImagesDecode(od::Plugin& plugin) {
  plugin.Op(
      "DecodeImage(contents: string) -> (image: dtype) {channels: int = 0; "
      "dtype: type in [uint8,uint16,float] = uint8; expand_animations: bool = true}",
      {"The pixels of a JPEG, PNG, GIF or BMP file.", AnyDecodedShape, NoGradient});
  const std::string jpeg =
      " -> (image: uint8) {channels: int = 0; ratio: int = 1; fancy_upscaling: bool = true; "
      "try_recover_truncated: bool = false; acceptable_fraction: float = 1; "
      "dct_method: string = ''}";
  plugin.Op("DecodeJpeg(contents: string)" + jpeg,
            {"The pixels of a JPEG file, or of a PNG or a still GIF.", DecodedShape, NoGradient});
  plugin.Op("DecodeAndCropJpeg(contents: string, crop_window: int32)" + jpeg,
            {"The pixels of a JPEG file within a window: top, left, height and width.",
             DecodedWindowShape, NoGradient});
  plugin.Op(
      "DecodePng(contents: string) -> (image: dtype) {channels: int = 0; "
      "dtype: type in [uint8,uint16] = uint8}",
      {"The pixels of a PNG file, or of a JPEG or a still GIF.", DecodedShape, NoGradient});
  plugin.Op("DecodeGif(contents: string) -> (image: uint8)",
            {"The frames of a GIF file, or a JPEG or a PNG as one frame.", DecodedFramesShape,
             NoGradient});
  plugin.Op("DecodeBmp(contents: string) -> (image: uint8) {channels: int = 0}",
            {"The pixels of a BMP file.", DecodedShape, NoGradient});
  plugin.Op(
      "ExtractJpegShape(contents: string) -> (image_shape: output_type) "
      "{output_type: type in [int32,int64] = int32}",
      {"The height, width and channels of a JPEG file, from its header.", JpegSizesShape,
       NoGradient});
}

}  // namespace std_ops
