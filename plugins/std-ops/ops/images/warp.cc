// Warping images by projective transforms.
#include "definitions.h"
#include "images.h"

namespace std_ops {

void RegisterImagesWarp(od::Plugin& plugin) {
  plugin.Op(
      "ImageProjectiveTransformV2(images: dtype, transforms: float, output_shape: int32) "
      "-> (transformed_images: dtype) {dtype: type in [floats,uint8,int32,int64]; "
      "interpolation: string; fill_mode: string = 'CONSTANT'}",
      {"ImageProjectiveTransformV3, with a fill_value of 0.", ResizeShape<2>});
  plugin.Op(
      "ImageProjectiveTransformV3(images: dtype, transforms: float, output_shape: int32, "
      "fill_value: float) -> (transformed_images: dtype) "
      "{dtype: type in [floats,uint8,int32,int64]; interpolation: string; "
      "fill_mode: string = 'CONSTANT'}",
      {"Warps images by transforms that map output points to input points.", ResizeShape<2>});
}

}  // namespace std_ops
