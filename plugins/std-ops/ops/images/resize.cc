// Resizing images.
#include "definitions.h"
#include "images.h"

namespace std_ops {
namespace {

void OriginalShape(Inference& node) { node.Set(0, WithRank(node.shape(1), 4, "original_image")); }

void ResizeGradient(Gradient& g) {
  const od_dtype dtype = g.x().dtype();
  if (!IsFloat(dtype)) return;
  const Value original = g.op() == "ResizeNearestNeighbor"
                             ? Subvector(ShapeOf(g.x()), Index(g.x(), 1), Index(g.x(), 3))
                             : Cast(g.x(), OD_FLOAT32);
  std::vector<Value> inputs = {g.dy(), original};
  for (int i = 2; i < g.input_count(); ++i) inputs.push_back(g.x(i));
  const auto attrs = g.Copy({"align_corners", "half_pixel_centers", "kernel_type", "antialias"});
  g.Set(0, Cast(Apply(od::Text(g.op(), "Grad").c_str(), inputs, attrs), dtype));
}

}  // namespace

void RegisterImagesResize(od::Plugin& plugin) {
  plugin.Op(
      "ResizeNearestNeighbor(images: T, size: int32) -> (resized_images: T) "
      "{T: type in [floats,signed,uint8,uint16]; align_corners: bool = false; "
      "half_pixel_centers: bool = false}",
      {"Resizes images by copying the nearest pixel.", ResizeShape<1>, ResizeGradient});
  plugin.Op(
      "ResizeNearestNeighborGrad(grads: T, size: int32) -> (output: T) "
      "{T: type in [floats,uint8,int8,int32]; align_corners: bool = false; "
      "half_pixel_centers: bool = false}",
      {"The gradient of ResizeNearestNeighbor.", ResizeShape<1>});
  plugin.Op(
      "ResizeBilinear(images: T, size: int32) -> (resized_images: float) "
      "{T: type in [floats,signed,uint8,uint16]; align_corners: bool = false; "
      "half_pixel_centers: bool = false}",
      {"Resizes images by blending the four nearest pixels.", ResizeShape<1>, ResizeGradient});
  plugin.Op(
      "ResizeBilinearGrad(grads: float, original_image: T) -> (output: T) {T: type in [floats]; "
      "align_corners: bool = false; half_pixel_centers: bool = false}",
      {"The gradient of ResizeBilinear.", OriginalShape});
  plugin.Op(
      "ResizeBicubic(images: T, size: int32) -> (resized_images: float) "
      "{T: type in [floats,signed,uint8,uint16]; align_corners: bool = false; "
      "half_pixel_centers: bool = false}",
      {"Resizes images by cubic interpolation.", ResizeShape<1>, ResizeGradient});
  plugin.Op(
      "ResizeBicubicGrad(grads: float, original_image: T) -> (output: T) "
      "{T: type in [float,double]; align_corners: bool = false; half_pixel_centers: bool = false}",
      {"The gradient of ResizeBicubic.", OriginalShape});
  plugin.Op(
      "ResizeArea(images: T, size: int32) -> (resized_images: float) "
      "{T: type in [floats,signed,uint8,uint16]; align_corners: bool = false}",
      {"Resizes images by averaging the area under each new pixel.", ResizeShape<1>});
  plugin.Op(
      "ScaleAndTranslate(images: T, size: int32, scale: float, translation: float) "
      "-> (resized_images: float) {T: type in [floats,signed,uint8,uint16]; "
      "kernel_type: string = 'lanczos3'; antialias: bool = true}",
      {"Scales and shifts images through a filter of choice.", ResizeShape<1>, ResizeGradient});
  plugin.Op(
      "ScaleAndTranslateGrad(grads: T, original_image: T, scale: float, translation: float) "
      "-> (output: T) {T: type in [float]; kernel_type: string = 'lanczos3'; "
      "antialias: bool = true}",
      {"The gradient of ScaleAndTranslate.", OriginalShape});
}

}  // namespace std_ops
