// A random crop of an image that covers enough of some object.
#include "definitions.h"

namespace std_ops {
namespace {

void DistortedBoxShapes(Inference& node) {
  MergeSizes(Length(node.shape(0), "image_size"), 3, "image_size's given and wanted lengths");
  MergeSizes(WithRank(node.shape(1), 3, "bounding_boxes").dim(2), 4,
             "a box's given and wanted lengths");
  if (node.input_count() > 2) RequireScalar(node.shape(2), "min_object_covered");
  node.Set(0, {3});
  node.Set(1, {3});
  node.Set(2, {1, 1, 4});
}

}  // namespace

void RegisterRandomCrops(od::Plugin& plugin) {
  const auto define = [&](const char* name, const char* inputs, const char* attrs,
                          const char* summary, uint32_t flags) {
    plugin.Op(od::Text(name, "(image_size: T, bounding_boxes: float", inputs,
                       ") -> (begin: T, size: T, bboxes: float) {T: type in [uint8,signed]; ",
                       attrs, "aspect_ratio_range: list(float) = [0.75,1.33]; ",
                       "area_range: list(float) = [0.05,1]; max_attempts: int = 100; ",
                       "use_image_if_no_bounding_boxes: bool = false}"),
              {summary, DistortedBoxShapes, NoGradient, flags});
  };
  define("SampleDistortedBoundingBox", "",
         "seed: int = 0; seed2: int = 0; min_object_covered: float = 0.1; ",
         "The older form of SampleDistortedBoundingBoxV2.", OD_OP_STATEFUL);
  define("SampleDistortedBoundingBoxV2", ", min_object_covered: float",
         "seed: int = 0; seed2: int = 0; ",
         "A random crop that covers enough of some box, as the arguments of Slice.",
         OD_OP_STATEFUL);
  define("StatelessSampleDistortedBoundingBox", ", min_object_covered: float, seed: Tseed",
         "Tseed: type in [int32,int64]; ", "SampleDistortedBoundingBoxV2, as a function of a seed.",
         0);
}

}  // namespace std_ops
