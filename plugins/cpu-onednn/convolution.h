// The kernel of Conv2D, DepthwiseConv2dNative and Conv2D's two gradients.
#pragma once

#include "convolver.h"
#include "tail.h"

namespace tuned {

class Convolution {
 public:
  Convolution(const od::Node& node, const Context& context, Tail tail = {});

  void operator()(od::Call& call);

 private:
  common::Dims4 ReadInputSizes(const od::Call& call) const;
  void Compute(const od::Call& call, common::WindowGeometry geometry, od::In<float> first,
               od::In<float> second, od::Out<float> result, Epilogue epilogue = {});

  const Context& context_;
  Tail tail_;
  PackedWeights weights_;
  common::Window window_;
  Pass pass_;
  bool is_depthwise_;
  PlanCache<std::shared_ptr<const Convolver>> convolvers_;
};

}  // namespace tuned
