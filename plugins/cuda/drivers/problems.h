// From an op's shapes and attributes to the numbers that cuDNN takes. It is not called here.
#pragma once

#include <optional>

#include <opdock/plugin/window.hpp>
#include "kernels/kernels.h"

namespace gpu {

// A convolution or a pooling with the same padding on both sides, which is all that cuDNN has.
struct WindowProblem {
  // Sizes are in cuDNN's order, N C H W or K C R S, whatever the layout.
  od::Dims4 InputDims() const { return {batch, in_channels, rows.input, cols.input}; }
  od::Dims4 OutputDims() const { return {batch, out_channels, rows.output, cols.output}; }
  od::Dims4 FilterDims() const {
    return {out_channels, in_channels / groups, rows.window, cols.window};
  }
  bool operator==(const WindowProblem&) const = default;

  int64_t dtype;
  int64_t channels_last;
  int64_t batch, in_channels, out_channels, groups;
  Extent rows, cols;
};

// The strides of N, C, H and W in a dense tensor of these sizes.
od::Dims4 ImageStrides(const od::Dims4& dims, bool channels_last);
// The strides of K, C, R and S in a filter as TensorFlow stores it.
od::Dims4 FilterStrides(const od::Dims4& dims);

Extent ExtentOf(const od::WindowAxis& axis);

// Padding that cuDNN cannot do is added to the input as zeros: the problem's input is then larger
// than the op's, which lies in it at (`top`, `left`).
struct ConvolutionPlan {
  WindowProblem problem;
  int64_t top, left;
};
// No tensor may be empty. Fails if one is too large for cuDNN.
ConvolutionPlan PlanConvolution(const od::WindowGeometry& geometry, od_dtype dtype);

// Nothing if cuDNN cannot describe it. Zeros cannot stand in for a pooling's padding.
std::optional<WindowProblem> PlanPooling(const od::WindowGeometry& geometry, od_dtype dtype);

}  // namespace gpu
