#include "drivers/problems.h"

namespace gpu {
namespace {

WindowProblem Describe(const od::WindowGeometry& geometry, od_dtype dtype) {
  return {.dtype = dtype,
          .channels_last = geometry.channels_first ? 0 : 1,
          .batch = geometry.batch,
          .in_channels = geometry.in_channels,
          .out_channels = geometry.out_channels,
          .groups = geometry.groups,
          .rows = ExtentOf(geometry.rows),
          .cols = ExtentOf(geometry.cols)};
}

// cuDNN counts elements in an int.
bool FitsCudnn(const od::Dims4& dims) {
  double count = 1;
  for (const int64_t size : dims) count *= static_cast<double>(size);
  return count <= std::numeric_limits<int32_t>::max();
}

// Leaves cuDNN the padding that both sides share, and returns the zeros to add in front. Not all
// its algorithms take padding as large as the filter.
int64_t SplitPadding(const od::WindowAxis& axis, Extent& extent) {
  extent.pad = std::min({axis.pad_before, axis.pad_after, (axis.window - 1) * axis.dilation});
  extent.input += axis.pad_before + axis.pad_after - 2 * extent.pad;
  return axis.pad_before - extent.pad;
}

}  // namespace

od::Dims4 ImageStrides(const od::Dims4& dims, bool channels_last) {
  const auto [n, c, h, w] = dims;
  return channels_last ? od::Dims4{h * w * c, 1, w * c, c} : od::Dims4{c * h * w, h * w, w, 1};
}

od::Dims4 FilterStrides(const od::Dims4& dims) {
  const auto [k, c, r, s] = dims;
  return {1, k, s * c * k, c * k};
}

Extent ExtentOf(const od::WindowAxis& axis) {
  return {axis.input, axis.output, axis.window, axis.stride, axis.dilation, axis.pad_before};
}

ConvolutionPlan PlanConvolution(const od::WindowGeometry& geometry, od_dtype dtype) {
  WindowProblem problem = Describe(geometry, dtype);
  if (dtype == OD_FLOAT64) problem.channels_last = 0;  // cuDNN has doubles only in NCHW
  const int64_t top = SplitPadding(geometry.rows, problem.rows);
  const int64_t left = SplitPadding(geometry.cols, problem.cols);
  for (const auto& dims : {problem.InputDims(), problem.FilterDims(), problem.OutputDims()}) {
    if (FitsCudnn(dims)) continue;
    od::Fail(OD_UNIMPLEMENTED, "cuDNN takes fewer than 2^31 elements, but a tensor has sizes ",
             od::Dims(dims), "; use a smaller batch");
  }
  return {problem, top, left};
}

std::optional<WindowProblem> PlanPooling(const od::WindowGeometry& geometry, od_dtype dtype) {
  const WindowProblem problem = Describe(geometry, dtype);
  const auto is_even = [](const od::WindowAxis& axis) { return axis.pad_before == axis.pad_after; };
  constexpr int64_t kMaxGridRows = 65535;  // cuDNN refuses more images than this
  if (dtype == OD_BFLOAT16 || std::max(problem.batch, problem.in_channels) > kMaxGridRows ||
      !is_even(geometry.rows) || !is_even(geometry.cols) || !FitsCudnn(problem.InputDims()) ||
      !FitsCudnn(problem.OutputDims())) {
    return std::nullopt;
  }
  return problem;
}

}  // namespace gpu
