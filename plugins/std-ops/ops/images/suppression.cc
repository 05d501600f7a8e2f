// Non-maximum suppression: picking among boxes that overlap.
#include "definitions.h"

namespace std_ops {
namespace {

void SuppressionShapes(Inference& node) {
  MergeSizes(WithRank(node.shape(0), 2, "the boxes").dim(0), Length(node.shape(1), "scores"),
             "the numbers of boxes and scores");
  const int64_t most = SizeFromValue(node.input(2), "max_output_size");
  const bool pads = node.Has("pad_to_max_output_size") && node.Bool("pad_to_max_output_size");
  const Shape picks{pads ? most : kUnknown};
  const int outputs = node.output_count();
  node.Set(0, picks);
  if (outputs > 2) node.Set(1, picks);                      // their scores
  if (outputs > 1) node.Set(outputs - 1, Shape::Scalar());  // their number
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

void RegisterImagesSuppression(od::Plugin& plugin) {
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
