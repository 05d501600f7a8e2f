// The kernels of Conv2D, DepthwiseConv2dNative and Conv2D's two gradients.
#pragma once

#include "convolvers/convolver.h"
#include "fused_result.h"
#include "narrow/pair_convolver.h"

namespace tuned {

// Chooses a convolver for each geometry, and keeps the last few.
class Convolvers {
 public:
  Convolvers(const Context& context, Pass pass) : context_(context), pass_(pass) {}

  // `geometry` is NHWC. The filter is for the passes that read it.
  Convolver& For(const od::WindowGeometry& geometry, std::optional<od::Tensor> filter = {});
  // Looks only at a filter that has changed.
  bool IsFinite(od::Tensor filter);

 private:
  struct Choices {
    std::shared_ptr<Convolver> onednn;  // if it is the better one
    std::shared_ptr<Convolver> own;
  };

  const Context& context_;
  Pass pass_;
  std::optional<uint64_t> checked_stamp_;
  bool filter_is_finite_ = false;
  PlanCache<Choices> choices_;
};

// The forward pass, with what it has absorbed.
class Convolution {
 public:
  struct Fused {
    int images = 0;  // inputs of the kernel
    int filter = 1;
    BlockFormula prologue;
    // The zeros that a Pad puts above, below, left and right of the NHWC images.
    std::array<int64_t, 4> margins{};
    FusedResult result;
  };

  Convolution(const od::Node& node, const Context& context);
  Convolution(const od::Node& node, const Context& context, Fused fused);

  void operator()(od::Call& call);

  // Its two halves, for a kernel that finds the memory itself. Prepare checks the inputs, and gives
  // the output's shape. Run takes NHWC pixels.
  od::DimVector Prepare(const od::Call& call, od::Dims images);
  void Run(const od::Call& call, Rows<const float> x, Rows<float> y);

  int images_input() const { return fused_.images; }
  // These hold after Prepare.
  const od::WindowGeometry& geometry() const { return geometry_; }
  // Their arithmetic may be pairs.
  Convolver::Operands OperandsFor(const od::Call& call, Rows<const float> x, Rows<float> y);

 private:
  od::WindowGeometry Resolve(od::Dims images, od::Dims filter) const;
  uint64_t Reusable() const;

  const Context& context_;
  Fused fused_;
  od::Window window_;
  bool is_depthwise_;
  od::WindowGeometry geometry_;  // of the call at hand
  Convolvers convolvers_;
  PairConvolver pairs_;
};

}  // namespace tuned
