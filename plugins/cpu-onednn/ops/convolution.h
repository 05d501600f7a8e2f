// The kernel of Conv2D, DepthwiseConv2dNative and Conv2D's two gradients.
#pragma once

#include "convolvers/convolver.h"
#include "fusion/epilogue.h"

namespace tuned {

class Convolution {
 public:
  // The zeros that an absorbed Pad puts above, below, left and right of an NHWC input.
  using Margins = std::array<int64_t, 4>;

  Convolution(const od::Node& node, const Context& context, FusedEpilogue epilogue = {},
              Margins margins = {});

  void operator()(od::Call& call);

 private:
  common::WindowGeometry ResolveForward(od::Dims x, od::Dims filter, Margins margins) const;
  common::Dims4 ReadInputSizes(const od::Call& call) const;
  // Looks only at a filter that has changed.
  bool IsFinite(od::In<float> filter);
  void Forward(od::Call& call);
  void Compute(const od::Call& call, common::WindowGeometry geometry, od::In<float> first,
               od::In<float> second, od::Out<float> result, Epilogue epilogue = {});

  const Context& context_;
  FusedEpilogue epilogue_;
  Margins margins_;
  PackedWeights weights_;
  common::Window window_;
  Pass pass_;
  bool is_depthwise_;
  std::optional<uint64_t> checked_stamp_;
  bool filter_is_finite_ = false;
  PlanCache<std::shared_ptr<const Convolver>> convolvers_;
};

}  // namespace tuned
