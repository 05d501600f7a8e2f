// Rectangles in images: drawing their outlines, and cutting them out.
#include "definitions.h"

namespace std_ops {
namespace {

void DrawnBoxesShape(Inference& node) {
  MergeSizes(WithRank(node.shape(1), 3, "boxes").dim(2), 4, "the lengths of a box");
  node.Set(0, WithRank(node.shape(0), 4, "images"));
}

void GlimpseShape(Inference& node) {
  const Shape images = WithRank(node.shape(0), 4, "input");
  const Shape offsets = Merge(node.shape(2), {images.dim(0), 2}, "the offsets and the images");
  const Shape size = WithRank(ShapeFromValues(node.input(1), "size"), 2, "size");
  node.Set(0, {offsets.dim(0), size.dim(0), size.dim(1), images.dim(3)});
}

}  // namespace

void RegisterImagesRegions(od::Plugin& plugin) {
  const std::string drawn = " -> (output: T) {T: type in [float,half] = float}";
  plugin.Op("DrawBoundingBoxes(images: T, boxes: float)" + drawn,
            {"Draws the outlines of boxes on images.", DrawnBoxesShape, NoGradient});
  plugin.Op("DrawBoundingBoxesV2(images: T, boxes: float, colors: float)" + drawn,
            {"DrawBoundingBoxes, in colours of choice.", DrawnBoxesShape, NoGradient});
  const std::string glimpse =
      "(input: float, size: int32, offsets: float) -> (glimpse: float) {centered: bool = true; "
      "normalized: bool = true; uniform_noise: bool = true; noise: string = 'uniform'}";
  plugin.Op("ExtractGlimpse" + glimpse,
            {"A window around a point of each image, with noise where it juts out.", GlimpseShape,
             NoGradient});
  plugin.Op("ExtractGlimpseV2" + glimpse,
            {"ExtractGlimpse, in which an offset is the window's corner unless it is both "
             "normalized and centered.",
             GlimpseShape, NoGradient});
}

}  // namespace std_ops
