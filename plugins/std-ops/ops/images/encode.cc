// Encoding images as files.
#include "definitions.h"

namespace std_ops {
namespace {

void EncodedJpegShape(Inference& node) {
  WithRank(node.shape(0), 3, "the image");
  if (node.input_count() > 1) RequireScalar(node.shape(1), "quality");
  node.Set(0, Shape::Scalar());
}

void EncodedPngShape(Inference& node) {
  const Shape images = WithRankAtLeast(node.shape(0), 3, "the image");
  if (images.has_rank()) node.Set(0, Part(images, 0, images.rank() - 3));
}

}  // namespace

void RegisterImagesEncode(od::Plugin& plugin) {
  plugin.Op(
      "EncodeJpeg(image: uint8) -> (contents: string) {format: string in ['','grayscale','rgb'] = "
      "''; quality: int = 95; progressive: bool = false; optimize_size: bool = false; "
      "chroma_downsampling: bool = true; density_unit: string in ['in','cm'] = 'in'; "
      "x_density: int = 300; y_density: int = 300; xmp_metadata: string = ''}",
      {"An image as a JPEG file.", EncodedJpegShape, NoGradient});
  plugin.Op("EncodeJpegVariableQuality(images: uint8, quality: int32) -> (contents: string)",
            {"EncodeJpeg, with the quality as an input.", EncodedJpegShape, NoGradient});
  plugin.Op(
      "EncodePng(image: T) -> (contents: string) {compression: int = -1; "
      "T: type in [uint8,uint16] = uint8}",
      {"Each image as a PNG file.", EncodedPngShape, NoGradient});
}

}  // namespace std_ops
