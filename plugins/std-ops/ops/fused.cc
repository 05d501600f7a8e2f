// The fused ops that TensorFlow's tools for inference write.
#include "definitions.h"
#include "windows.h"

namespace std_ops {
namespace {

void FusedProductShape(Inference& node) {
  const Shape a = WithRank(node.shape(0), 2, "a");
  const Shape b = WithRank(node.shape(1), 2, "b");
  const int row = node.Bool("transpose_a") ? 1 : 0;
  const int column = node.Bool("transpose_b") ? 0 : 1;
  MergeSizes(a.dim(1 - row), b.dim(1 - column), "the inner sizes");
  node.Set(0, {a.dim(row), b.dim(column)});
}

void FusedConvShape(Inference& node) {
  SetOutput(node, od::Window(node).Conv(WithRank(node.shape(0), 4, "input").dims(),
                                        WithRank(node.shape(1), 4, "filter").dims()));
}

void PaddedConvShape(Inference& node) {
  const int filter = node.input_count() - 1;
  Ints images = WithRank(node.shape(0), 4, "input").dims();
  if (node.Has("resize_align_corners")) {
    const Shape size = WithRank(ShapeFromValues(node.input(1), "size"), 2, "size");
    std::ranges::copy(size.dims(), images.begin() + 1);
  }
  const Ints margins = Margins(node.input(filter - 1), 4);
  for (size_t axis = 0; axis < 4; ++axis) images[axis] = AddSizes(images[axis], margins[axis]);
  SetOutput(node, od::Window(node).Conv(images, WithRank(node.shape(filter), 4, "filter").dims()));
}

}  // namespace

void RegisterFused(od::Plugin& plugin) {
  const std::string tail =
      "fused_ops: list(string) = []; epsilon: float = 0.0001; leakyrelu_alpha: float = 0.2}";
  plugin.Op(
      "_FusedMatMul(a: T, b: T, args: num_args*T) -> (product: T) {transpose_a: bool = false; "
      "transpose_b: bool = false; T: type in [bfloat16,half,float]; num_args: int >= 0; " +
          tail,
      {"MatMul, then BiasAdd or FusedBatchNorm, and then perhaps Add and an activation.",
       FusedProductShape});
  plugin.Op(
      "_FusedConv2D(input: T, filter: T, args: num_args*T) -> (output: T) {T: type in [floats]; "
      "TArgs: list(type) = []; num_args: int >= 0; num_host_args: int = 0; strides: list(int); "
      "padding: string in ['SAME','VALID','EXPLICIT']; explicit_paddings: list(int) = []; "
      "data_format: string in ['NHWC','NCHW'] = 'NHWC'; filter_format: string = 'HWIO'; "
      "dilations: list(int) = [1,1,1,1]; use_cudnn_on_gpu: bool = true; " +
          tail,
      {"Conv2D, with the same steps after it as _FusedMatMul has.", FusedConvShape});

  const std::string window =
      "mode: string in ['REFLECT','SYMMETRIC']; strides: list(int); "
      "padding: string in ['SAME','VALID']}";
  plugin.Op(
      "FusedPadConv2D(input: T, paddings: int32, filter: T) -> (output: T) {T: type in [floats]; " +
          window,
      {"MirrorPad, and then Conv2D.", PaddedConvShape});
  plugin.Op(
      "FusedResizeAndPadConv2D(input: T, size: int32, paddings: int32, filter: T) -> (output: T) "
      "{T: type in [half,float,double]; resize_align_corners: bool = false; " +
          window,
      {"ResizeBilinear, MirrorPad, and then Conv2D.", PaddedConvShape});
}

}  // namespace std_ops
