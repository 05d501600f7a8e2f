// The kernel of Conv3D. A plane of its output is the sum of one 2D convolution for each tap along
// the depth that falls on the input.
#pragma once

#include "common/volume.h"
#include "tiling.h"

namespace tuned {

class Convolution3D {
 public:
  Convolution3D(const od::Node& node, const Context& context);

  void operator()(od::Call& call, od::Tensor input, od::Tensor filter) const;

 private:
  void Convolve(const od::Call& call, const common::Volume& volume, const float* x,
                const float* filter, Rows<float> y) const;

  const Context& context_;
  common::VolumeAttrs attrs_;
};

}  // namespace tuned
