// Conv2D, DepthwiseConv2dNative and their gradients.
#include "common/op_shapes.h"
#include "drivers/basics.h"
#include "drivers/cudnn_convolution.h"

namespace gpu {
namespace {

// One of x, w and y: the op's tensor, and the memory that cuDNN is given for it. They are the same
// unless cuDNN needs another layout, more padding or better alignment.
class Operand {
 public:
  Operand(const od::Call& call, od::Tensor tensor, const od::Dims4& dims, const od::Dims4& strides,
          const od::Dims4& cudnn_dims, bool channels_last, int64_t top = 0, int64_t left = 0)
      : tensor_(tensor), memory_(tensor), dims_(dims), own_{Address(tensor), od::Dims(strides)} {
    const od::Dims4 wanted = ImageStrides(cudnn_dims, channels_last);
    bool fits = dims == cudnn_dims && IsAligned(own_.first, kCudnnAlignment);
    for (size_t axis = 0; axis < 4; ++axis)
      fits &= dims[axis] == 1 || strides[axis] == wanted[axis];
    if (fits) return;
    memory_ = call.Temporary(tensor.dtype(), cudnn_dims);
    copy_ = {Address(memory_) + (top * wanted[2] + left * wanted[3]) * od::SizeOf(tensor.dtype()),
             od::Dims(wanted)};
  }

  void* memory() const { return Address(memory_); }

  void CopyIn(const od::Call& call) const {
    if (memory_.size() != tensor_.size()) Zero(call, memory_);
    if (copy_) CopyStrided(call, tensor_.dtype(), dims_, own_, *copy_);
  }
  void CopyOut(const od::Call& call) const {
    if (copy_) CopyStrided(call, tensor_.dtype(), dims_, *copy_, own_);
  }

 private:
  od::Tensor tensor_;
  od::Tensor memory_;
  od::Dims4 dims_;
  View own_;
  std::optional<View> copy_;
};

class Convolution {
 public:
  Convolution(const od::Node& node, const Settings& settings) : attrs_(node) {
    if (node.Type("T") == OD_BFLOAT16 && !settings.has_bfloat16) {
      od::Decline("cuDNN has bfloat16 from compute capability 8.0 on");
    }
    cudnn_.goal = Goal::kOutput;
    if (node.op().ends_with("Input")) cudnn_.goal = Goal::kInput;
    if (node.op().ends_with("Filter")) cudnn_.goal = Goal::kFilter;
    cudnn_.tf32 = settings.tf32 ? 1 : 0;
  }

  void operator()(od::Call& call, od::Tensor input, od::Tensor filter) {
    const Goal goal = cudnn_.goal;
    const auto [geometry, result_dims] = attrs_.Resolve(call);
    const od::Tensor result = call.Output(0, result_dims);
    const od::Tensor x = goal == Goal::kInput ? result : input;
    const od::Tensor w = goal == Goal::kFilter ? result : filter;
    const od::Tensor y = goal == Goal::kOutput ? result : call.input(2);
    if (x.size() == 0 || w.size() == 0 || y.size() == 0) return Zero(call, result);
    Convolve(call, geometry, x, w, y);
  }

 private:
  void Convolve(od::Call& call, const od::WindowGeometry& geometry, od::Tensor x, od::Tensor w,
                od::Tensor y) {
    const auto [problem, top, left] = PlanConvolution(geometry, x.dtype());
    CudnnConvolution cudnn = cudnn_;
    cudnn.dnn = &StreamOf(call).dnn();
    if (problem != cudnn.problem) {
      cudnn.problem = problem;
      cudnn.ChooseAlgorithm();
      cudnn_ = cudnn;
    }
    if (cudnn.workspace_bytes > 0) {
      cudnn.workspace =
          Address(call.Temporary(OD_UINT8, {{static_cast<int64_t>(cudnn.workspace_bytes)}}));
    }

    // A depthwise filter, [R, S, C, multiplier], has the layout of a grouped one.
    const bool is_nhwc = !geometry.channels_first;
    const bool wants_nhwc = problem.channels_last != 0;
    const od::Dims4 x_dims{geometry.batch, geometry.in_channels, geometry.rows.input,
                           geometry.cols.input};
    const od::Dims4 w_dims = problem.FilterDims();
    const od::Dims4 y_dims = problem.OutputDims();
    const std::array operands = {
        Operand(call, x, x_dims, ImageStrides(x_dims, is_nhwc), problem.InputDims(), wants_nhwc,
                top, left),
        Operand(call, w, w_dims, FilterStrides(w_dims), w_dims, wants_nhwc),
        Operand(call, y, y_dims, ImageStrides(y_dims, is_nhwc), y_dims, wants_nhwc)};
    const auto result = static_cast<size_t>(cudnn.goal);
    for (size_t i = 0; i < operands.size(); ++i) {
      cudnn.tensors[i] = operands[i].memory();
      if (i != result) operands[i].CopyIn(call);
    }
    Defer(call, cudnn);
    operands[result].CopyOut(call);

    const int64_t padding = geometry.rows.pad_before + geometry.rows.pad_after +
                            geometry.cols.pad_before + geometry.cols.pad_after;
    if (cudnn.goal != Goal::kInput && padding == 0) return;
    const od::Dims4 dims = std::array{x_dims, w_dims, y_dims}[result];
    const ResumArgs resum{.goal = cudnn.goal,
                          .x = {ArrayOf(x), ImageStrides(x_dims, is_nhwc)},
                          .w = {ArrayOf(w), FilterStrides(w_dims)},
                          .y = {ArrayOf(y), ImageStrides(y_dims, is_nhwc)},
                          .rows = ExtentOf(geometry.rows),
                          .cols = ExtentOf(geometry.cols),
                          .batch = geometry.batch,
                          .group_inputs = geometry.in_channels / geometry.groups,
                          .group_outputs = geometry.out_channels / geometry.groups,
                          .dims = dims,
                          .count = od::Product(dims)};
    Launch(call, ResumKernel(x.dtype()), BlocksFor(resum.count), resum);
  }

  common::ConvolutionAttrs attrs_;
  CudnnConvolution cudnn_;  // with the algorithm for the last shapes
};

}  // namespace

void RegisterConvolution(od::Plugin& plugin, const Settings& settings) {
  for (const char* family : {"Conv2D", "DepthwiseConv2dNative"}) {
    for (const auto& [suffix, sizes] : {std::pair{"", uint64_t{0}},
                                        {"BackpropInput", od::Args(0)},
                                        {"BackpropFilter", od::Args(1)}}) {
      plugin.KernelWith<Convolution>(od::Text(family, suffix).c_str(), {kFloats}, &settings,
                                     OnGpu(sizes));
    }
  }
}

}  // namespace gpu
