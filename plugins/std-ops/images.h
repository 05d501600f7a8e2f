// What the files of ops/images share. Images come in NHWC batches.
#pragma once

#include "shapes.h"

namespace std_ops {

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

}  // namespace std_ops
