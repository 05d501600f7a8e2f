// The patches of a convolution's input as the rows of a matrix, without copying each patch.
#pragma once

#include "context.h"

namespace tuned {

// The output's pixels are cut into blocks: some whole images, or some rows of one. A block reads
// the input in place, or a copy of its part with the padding filled in. Either way, element t of
// its patch p is at pixels()[p] + taps()[t].
class Patches {
 public:
  struct Block {
    const float* origin;
    int64_t first_pixel;  // in the whole output
    int64_t pixels;
  };

  // Padding may be negative. The taps cover the channels of one group.
  Patches(const od::WindowGeometry& geometry, int64_t wanted_pixels);

  int64_t block_count() const { return CeilDiv(geometry_.batch, images_) * bands_; }
  int64_t staging_floats() const { return is_staged_ ? images_ * image_floats_ : 0; }
  const std::vector<int64_t>& pixels() const { return pixels_; }
  const std::vector<int64_t>& taps() const { return taps_; }

  Block Prepare(const float* input, int64_t block, float* staging) const;

 private:
  void StageRow(const float* image, int64_t row, float* target) const;

  od::WindowGeometry geometry_;
  int64_t images_;  // in a block
  int64_t rows_;    // of the output, in a block
  int64_t bands_;   // the blocks of one image
  bool is_staged_;
  int64_t row_floats_;  // of what a block reads
  int64_t image_floats_;
  std::vector<int64_t> pixels_;
  std::vector<int64_t> taps_;
};

}  // namespace tuned
