// Average and maximum pooling, and their gradients.
#include "drivers/basics.h"
#include "drivers/descriptors.h"

namespace gpu {
namespace {

// A mean, or its gradient.
struct CudnnPooling {
  void Issue(cudaStream_t /*stream*/) const {
    const auto x = DescribeImages(*dnn, problem, problem.InputDims());
    const auto y = DescribeImages(*dnn, problem, problem.OutputDims());
    const auto pooling =
        NewDescriptor(*dnn, dnn->cudnnCreatePoolingDescriptor, dnn->cudnnDestroyPoolingDescriptor);
    const auto& [rows, cols] = std::tie(problem.rows, problem.cols);
    dnn->Check(dnn->cudnnSetPooling2dDescriptor(
                   pooling.get(), CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING, CUDNN_PROPAGATE_NAN,
                   rows.window, cols.window, rows.pad, cols.pad, rows.stride, cols.stride),
               "describe a pooling");
    const void* one = Factor(1, problem.dtype == OD_FLOAT64);
    const void* zero = Factor(0, problem.dtype == OD_FLOAT64);
    // The gradient of a mean does not depend on x and y, so any tensors of their shapes serve.
    dnn->Check(
        op == PoolOp::kAverageGrad
            ? dnn->cudnnPoolingBackward(dnn->handle, pooling.get(), one, y.get(), source, y.get(),
                                        source, x.get(), result, zero, x.get(), result)
            : dnn->cudnnPoolingForward(dnn->handle, pooling.get(), one, x.get(), source, zero,
                                       y.get(), result),
        "pool");
  }

  const Dnn* dnn;
  PoolOp op;
  WindowProblem problem;
  const void* source;
  void* result;
};

// With the plugin's own kernels.
void Pool(const od::Call& call, PoolOp op, const od::WindowGeometry& geometry, od::Tensor source,
          od::Tensor result, void* winners = nullptr) {
  const bool is_gradient = op == PoolOp::kAverageGrad || op == PoolOp::kMaxGrad;
  const PoolArgs args{.source = ArrayOf(source),
                      .result = ArrayOf(result),
                      .winners = static_cast<uint32_t*>(winners),
                      .rows = ExtentOf(geometry.rows),
                      .cols = ExtentOf(geometry.cols),
                      .row_stride = geometry.rows.stride,
                      .col_stride = geometry.cols.stride,
                      .height = is_gradient ? geometry.rows.input : geometry.rows.output,
                      .width = is_gradient ? geometry.cols.input : geometry.cols.output,
                      .channels = geometry.channels_first ? 1 : geometry.in_channels,
                      .count = result.size()};
  const Lanes lanes = LanesFor(source.dtype(), args.channels.value(), {args.source, args.result});
  Launch(call, PoolKernel(op, lanes), BlocksFor(args.count / CountOf(lanes)), args);
}

template <PoolOp kOp>
class Pooling {
 public:
  // cuDNN's maximum starts from the lowest finite number, which hides -inf, and it does not say
  // which of equal maxima gets the gradient.
  Pooling(const od::Node& node, const Settings& settings)
      : window_(node),
        asks_cudnn_(settings.cudnn_pooling &&
                    (kOp == PoolOp::kAverage || kOp == PoolOp::kAverageGrad)) {
    if (kOp == PoolOp::kMax && !window_.pools_spatially())
      od::Decline("it pools only rows and columns");
  }

  void operator()(od::Call& call, od::Tensor first) const {
    constexpr bool kIsGradient = kOp == PoolOp::kAverageGrad || kOp == PoolOp::kMaxGrad;
    const od::WindowGeometry geometry = kOp == PoolOp::kAverageGrad
                                            ? window_.Pool(od::ReadDims4(first, "orig_input_shape"))
                                            : window_.Pool(first.dims());
    const od::Tensor source = call.input(call.input_count() - 1);  // x, or else dy
    if (kOp == PoolOp::kMaxGrad) geometry.RequireOutput(call.input(1).dims(), "orig_output");
    if (kIsGradient) geometry.RequireOutput(source.dims(), "grad");
    const od::Tensor result =
        call.Output(0, kIsGradient ? geometry.InputDims() : geometry.OutputDims());
    if (result.size() == 0) return;

    if (asks_cudnn_ && source.size() > 0 && IsAligned(Address(source), kCudnnAlignment) &&
        IsAligned(Address(result), kCudnnAlignment)) {
      if (const auto problem = PlanPooling(geometry, result.dtype())) {
        return Defer(call, CudnnPooling{&StreamOf(call).dnn(), kOp, *problem, Address(source),
                                        Address(result)});
      }
    }
    if (kOp != PoolOp::kMaxGrad) return Pool(call, kOp, geometry, source, result);

    if (geometry.rows.input * geometry.cols.input > UINT32_MAX)
      od::Fail(OD_UNIMPLEMENTED, "an image has 2^32 cells or more; place this node on the CPU");
    const od::Tensor winners = call.Temporary(OD_UINT32, source.dims());
    Pool(call, PoolOp::kWinners, geometry, first, winners, Address(winners));
    Pool(call, kOp, geometry, source, result, Address(winners));
  }

 private:
  od::Window window_;
  bool asks_cudnn_;
};

}  // namespace

void RegisterPooling(od::Plugin& plugin, const Settings& settings) {
  plugin.KernelWith<Pooling<PoolOp::kAverage>>("AvgPool", {kFloats}, &settings, OnGpu());
  plugin.KernelWith<Pooling<PoolOp::kAverageGrad>>("AvgPoolGrad", {kFloats}, &settings,
                                                   OnGpu(od::Args(0)));
  plugin.KernelWith<Pooling<PoolOp::kMax>>("MaxPool", {kFloats}, &settings, OnGpu());
  plugin.KernelWith<Pooling<PoolOp::kMaxGrad>>("MaxPoolGrad", {kFloats}, &settings, OnGpu());
}

}  // namespace gpu
