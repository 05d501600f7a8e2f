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
    const PoolArgs args{.x = kOp == PoolOp::kAverageGrad ? Array() : ArrayOf(first),
                        .dy = kIsGradient ? ArrayOf(source) : Array(),
                        .result = ArrayOf(result),
                        .rows = ExtentOf(geometry.rows),
                        .cols = ExtentOf(geometry.cols),
                        .channels = geometry.channels_first ? 1 : geometry.in_channels,
                        .count = result.size()};
    const bool vectors = kOp != PoolOp::kMaxGrad && HasVectorKernels(result.dtype()) &&
                         args.channels % kLanes == 0 && AllowsVectors(ArrayOf(source)) &&
                         AllowsVectors(args.result);
    Launch(call, PoolKernel(kOp, result.dtype(), vectors),
           BlocksFor(args.count / (vectors ? kLanes : 1)), args);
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
