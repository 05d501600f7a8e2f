// The kernels of Conv3D and Conv. A plane of the output is the sum of one 2D convolution for each
// tap along the depth that falls on the input.
#pragma once

#include "common/general_convolution.h"
#include "tiling.h"

namespace tuned {

class Convolution3D {
 public:
  Convolution3D(const od::Node& node, const Context& context);

  void operator()(od::Call& call, od::Tensor input, od::Tensor filter) const;

 private:
  const Context& context_;
  common::VolumeAttrs attrs_;
};

class GeneralConvolution {
 public:
  GeneralConvolution(const od::Node& node, const Context& context);

  void operator()(od::Call& call, od::Tensor input, od::Tensor filter) const;

 private:
  const Context& context_;
  common::GeneralConvolution attrs_;
};

}  // namespace tuned
