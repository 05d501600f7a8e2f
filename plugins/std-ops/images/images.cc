// Resizing, cropping and recolouring batches of NHWC images, and picking among boxes.
#include "expressions.h"
#include "images/families.h"

namespace std_ops {
namespace {

// The images of input 0, with the height and width that input `kSize` gives.
template <int kSize>
Shape Resized(const Inference& node) {
  const Shape images = WithRank(node.shape(0), 4, "the images");
  const Shape size = WithRank(ShapeFromValues(node.input(kSize), "the size"), 2, "an image");
  return {images.dim(0), size.dim(0), size.dim(1), images.dim(3)};
}

template <int kSize>
void ResizeShape(Inference& node) {
  node.Set(0, Resized<kSize>(node));
}

void OriginalShape(Inference& node) { node.Set(0, WithRank(node.shape(1), 4, "original_image")); }

bool IsFloat(od_dtype dtype) {
  return (od::Where("T", od::kFloats).dtypes & OD_DTYPE_BIT(dtype)) != 0;
}

void ResizeGradient(Gradient& g) {
  const od_dtype dtype = g.x().dtype();
  if (!IsFloat(dtype)) return;
  std::vector<Value> inputs = {g.dy(),
                               g.op() == "ResizeNearestNeighbor"
                                   ? Subvector(ShapeOf(g.x()), Index(g.x(), 1), Index(g.x(), 3))
                                   : Cast(g.x(), OD_FLOAT32)};
  for (int i = 2; i < g.input_count(); ++i) inputs.push_back(g.x(i));
  g.Set(0, Cast(Apply(od::Text(g.op(), "Grad").c_str(), inputs,
                      g.Copy({"align_corners", "half_pixel_centers", "kernel_type", "antialias"})),
                dtype));
}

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

void SuppressionShapes(Inference& node) {
  MergeSizes(WithRank(node.shape(0), 2, "the boxes").dim(0), Length(node.shape(1), "scores"),
             "the numbers of boxes and scores");
  const int64_t most = SizeFromValue(node.input(2), "max_output_size");
  const bool pads = node.Has("pad_to_max_output_size") && node.Bool("pad_to_max_output_size");
  for (int i = 0; i < node.output_count(); ++i) {
    node.Set(
        i, i > 0 && i + 1 == node.output_count() ? Shape::Scalar() : Shape{pads ? most : kUnknown});
  }
}

void CombinedShapes(Inference& node) {
  const int64_t images = MergeSizes(WithRank(node.shape(0), 4, "boxes").dim(0),
                                    WithRank(node.shape(1), 3, "scores").dim(0), "the batch sizes");
  int64_t most = SizeFromValue(node.input(3), "max_total_size");
  if (node.Bool("pad_per_class")) {
    most = std::min(most, MultiplySizes(SizeFromValue(node.input(2), "max_output_size_per_class"),
                                        node.shape(1).dim(2)));
  }
  node.Set(0, {images, most, 4});
  node.Set(1, {images, most});
  node.Set(2, {images, most});
  node.Set(3, {images});
}

}  // namespace

void DefineImageOps(od::Plugin& plugin) {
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
  plugin.Op("RGBToHSV(images: T) -> (output: T) {T: type in [floats] = float}",
            {"Converts colours to hue, saturation and value.", SameShape});
  plugin.Op("HSVToRGB(images: T) -> (output: T) {T: type in [floats] = float}",
            {"Converts hue, saturation and value to colours.", SameShape});
  plugin.Op("AdjustHue(images: T, delta: float) -> (output: T) {T: type in [half,float] = float}",
            {"Turns the hue of each colour.", SameShape});
  plugin.Op(
      "AdjustSaturation(images: T, scale: float) -> (output: T) {T: type in [half,float] = float}",
      {"Scales the saturation of each colour.", SameShape});
  plugin.Op(
      "AdjustContrastv2(images: T, contrast_factor: float) -> (output: T) "
      "{T: type in [half,float] = float}",
      {"Scales each element's distance from the mean of its image's channel.", SameShape});

  plugin.Op(
      "NonMaxSuppression(boxes: float, scores: float, max_output_size: int32) "
      "-> (selected_indices: int32) {iou_threshold: float = 0.5}",
      {"An older form of NonMaxSuppressionV2.", SuppressionShapes, NoGradient});
  plugin.Op(
      "NonMaxSuppressionV2(boxes: T, scores: T, max_output_size: int32, "
      "iou_threshold: T_threshold) -> (selected_indices: int32) "
      "{T: type in [half,float] = float; T_threshold: type in [half,float] = float}",
      {"Picks boxes by falling score, less those that overlap an earlier pick.", SuppressionShapes,
       NoGradient});
  plugin.Op(
      "NonMaxSuppressionV3(boxes: T, scores: T, max_output_size: int32, "
      "iou_threshold: T_threshold, score_threshold: T_threshold) -> (selected_indices: int32) "
      "{T: type in [half,float] = float; T_threshold: type in [half,float] = float}",
      {"NonMaxSuppressionV2, among the boxes above a score.", SuppressionShapes, NoGradient});
  plugin.Op(
      "NonMaxSuppressionV4(boxes: T, scores: T, max_output_size: int32, "
      "iou_threshold: T_threshold, score_threshold: T_threshold) -> (selected_indices: int32, "
      "valid_outputs: int32) {T: type in [half,float] = float; "
      "T_threshold: type in [half,float] = float; pad_to_max_output_size: bool = false}",
      {"NonMaxSuppressionV3, which may pad its result.", SuppressionShapes, NoGradient});
  plugin.Op(
      "NonMaxSuppressionV5(boxes: T, scores: T, max_output_size: int32, iou_threshold: T, "
      "score_threshold: T, soft_nms_sigma: T) -> (selected_indices: int32, selected_scores: T, "
      "valid_outputs: int32) {T: type in [half,float] = float; "
      "pad_to_max_output_size: bool = false}",
      {"NonMaxSuppressionV4, in which overlaps may lower scores instead.", SuppressionShapes,
       NoGradient});
  plugin.Op(
      "NonMaxSuppressionWithOverlaps(overlaps: float, scores: float, max_output_size: int32, "
      "overlap_threshold: float, score_threshold: float) -> (selected_indices: int32)",
      {"NonMaxSuppressionV3, from a matrix of overlaps.", SuppressionShapes, NoGradient});
  plugin.Op(
      "CombinedNonMaxSuppression(boxes: float, scores: float, max_output_size_per_class: int32, "
      "max_total_size: int32, iou_threshold: float, score_threshold: float) "
      "-> (nmsed_boxes: float, nmsed_scores: float, nmsed_classes: float, "
      "valid_detections: int32) {pad_per_class: bool = false; clip_boxes: bool = true}",
      {"Suppresses boxes within each class of each image, and keeps the best of all.",
       CombinedShapes, NoGradient});
}

}  // namespace std_ops
