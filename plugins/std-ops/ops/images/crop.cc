// Sampling boxes of images on a grid.
#include "definitions.h"
#include "images.h"

namespace std_ops {
namespace {

void CropShape(Inference& node) {
  node.Set(0, Replace(Resized<3>(node), 0, WithRank(node.shape(1), 2, "boxes").dim(0)));
}

void CropGradient(Gradient& g) {
  if (g.wants(0) && IsFloat(g.Type("T"))) {
    g.Set(0, Apply("CropAndResizeGradImage", {g.dy(), g.x(1), g.x(2), ShapeOf(g.x())},
                   g.Copy({"T", "method"})));
  }
  if (g.wants(1) && g.Str("method") == "bilinear")
    g.Set(1, Apply("CropAndResizeGradBoxes", {g.dy(), g.x(0), g.x(1), g.x(2)}));
}

void GradBoxesShape(Inference& node) { node.Set(0, WithRank(node.shape(2), 2, "boxes")); }

}  // namespace

void RegisterImagesCrop(od::Plugin& plugin) {
  plugin.Op(
      "CropAndResize(image: T, boxes: float, box_ind: int32, crop_size: int32) -> (crops: float) "
      "{T: type in [signed,uint8,uint16,half,float,double]; "
      "method: string in ['bilinear','nearest'] = 'bilinear'; extrapolation_value: float = 0}",
      {"Samples boxes of images, given in fractions of their size, on one grid.", CropShape,
       CropGradient});
  plugin.Op(
      "CropAndResizeGradImage(grads: float, boxes: float, box_ind: int32, image_size: int32) "
      "-> (output: T) {T: type in [float,half,double]; "
      "method: string in ['bilinear','nearest'] = 'bilinear'}",
      {"The gradient of CropAndResize by its images.", ShapeFromInput<3>});
  plugin.Op(
      "CropAndResizeGradBoxes(grads: float, image: T, boxes: float, box_ind: int32) "
      "-> (output: float) {T: type in [signed,uint8,uint16,half,float,double]; "
      "method: string in ['bilinear'] = 'bilinear'}",
      {"The gradient of CropAndResize by its boxes.", GradBoxesShape});
}

}  // namespace std_ops
