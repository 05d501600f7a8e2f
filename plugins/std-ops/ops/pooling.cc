// Average and maximum pooling of images and volumes.
#include <algorithm>

#include "definitions.h"
#include "windows.h"

namespace std_ops {
namespace {

// As in TensorFlow, a window that no kernel takes is refused by the run and not by the graph.
void PoolShape(Inference& node) {
  const Shape input = WithRank(node.shape(0), 4, "the input");
  node.Set(0, Shape::OfRank(4));
  if (std::ranges::min(node.Ints("ksize")) <= 0) return;
  const od::Window window(node);
  if (window.pools_spatially()) SetOutput(node, window.Pool(input.dims()));
}

// For the 3-D ops, and the 2-D ones that output their argmax or end in two inputs for the window.
void VolumePoolShape(Inference& node) {
  const common::VolumeAttrs attrs(node);
  const Ints input = WithRank(node.shape(0), attrs.rank, "the input").dims();
  Ints sizes(attrs.sizes.begin(), attrs.sizes.end());
  Ints strides(attrs.strides.begin(), attrs.strides.end());
  if (sizes.empty()) {
    sizes = KnownValues(node.input(node.input_count() - 2)).value_or(Ints());
    strides = KnownValues(node.input(node.input_count() - 1)).value_or(Ints());
  }
  const bool pools_channels =
      node.op() == "MaxPoolV2" && !attrs.channels_first && sizes.size() == 4 && sizes[3] > 1;
  if (sizes.empty() || strides.empty() || pools_channels)
    return node.Set(0, Shape::OfRank(attrs.rank));
  const common::Volume volume = attrs.Resolve(input, sizes, strides);
  SetDims(node, volume.OutputDims(volume.channels));
}

void AvgPoolGradient(Gradient& g) {
  g.Set(0, Windowed(g, od::Text(g.op(), "Grad"), {ShapeOf(g.x()), g.dy()}));
}

void AvgPoolGradGradient(Gradient& g) {
  const std::string forward(g.op().substr(0, g.op().rfind("Grad")));
  if (g.wants(1)) g.Set(1, Windowed(g, forward, {g.dy()}));
}

void MaxPoolGradient(Gradient& g) { g.Set(0, Windowed(g, "MaxPoolGrad", {g.x(), g.y(), g.dy()})); }

void MaxPoolGradShape(Inference& node) { node.Set(0, WithRank(node.shape(0), 4, "orig_input")); }

// MaxPoolGrad and MaxPoolGradGrad move values along the same routes, in opposite directions.
void MaxPoolRouteGradient(Gradient& g) {
  const char* const opposite = g.op() == "MaxPoolGrad" ? "MaxPoolGradGrad" : "MaxPoolGrad";
  if (g.wants(0)) g.Set(0, ZerosLike(g.x(0)));
  if (g.wants(2)) g.Set(2, Windowed(g, opposite, {g.x(0), g.x(1), g.dy()}));
}

// The Grad and GradGrad ops move values along the forward op's routes, in opposite directions.
void MaxGradient(Gradient& g) {
  const bool is_forward = g.op().find("Grad") == std::string_view::npos;
  const bool is_backward = !is_forward && g.op().find("GradGrad") == std::string_view::npos;
  const bool is_v2 = g.op().ends_with("V2");
  std::vector<Value> inputs = {g.x(), is_forward ? g.y() : g.x(1), g.dy()};
  if (is_v2) inputs.insert(inputs.end(), {g.x(g.input_count() - 2), g.x(g.input_count() - 1)});
  std::string op = is_v2 ? "MaxPoolGrad" : "MaxPool3DGrad";
  if (is_backward) op += "Grad";
  if (is_v2) op += "V2";
  g.Set(is_forward ? 0 : 2, Windowed(g, op, inputs));
}

void ArgmaxGradient(Gradient& g) {
  g.Set(0, Windowed(g, "MaxPoolGradWithArgmax", {g.x(), g.dy(), g.y(1)}));
}

}  // namespace

void RegisterPooling(od::Plugin& plugin) {
  plugin.Op(
      "AvgPool(value: T) -> (output: T) "
      "{ksize: list(int) >= 4; strides: list(int) >= 4; padding: string in ['SAME','VALID']; "
      "data_format: string in ['NHWC','NCHW'] = 'NHWC'; T: type in [floats]}",
      {"The average of the cells under each window, not counting padding.", PoolShape,
       AvgPoolGradient});
  plugin.Op(
      "AvgPoolGrad(orig_input_shape: int32, grad: T) -> (output: T) "
      "{ksize: list(int) >= 4; strides: list(int) >= 4; padding: string in ['SAME','VALID']; "
      "data_format: string in ['NHWC','NCHW'] = 'NHWC'; T: type in [floats]}",
      {"The gradient of AvgPool.", BackpropShape<0>, AvgPoolGradGradient});
  plugin.Op(
      "MaxPool(input: T) -> (output: T) "
      "{T: type in [floats,signed,uint8,uint16,qint8] = float; ksize: list(int) >= 4; "
      "strides: list(int) >= 4; padding: string in ['SAME','VALID','EXPLICIT']; "
      "explicit_paddings: list(int) = []; "
      "data_format: string in ['NHWC','NCHW','NCHW_VECT_C'] = 'NHWC'}",
      {"The largest cell under each window.", PoolShape, MaxPoolGradient});
  plugin.Op(
      "MaxPoolGrad(orig_input: T, orig_output: T, grad: T) -> (output: T) "
      "{ksize: list(int) >= 4; strides: list(int) >= 4; "
      "padding: string in ['SAME','VALID','EXPLICIT']; explicit_paddings: list(int) = []; "
      "data_format: string in ['NHWC','NCHW'] = 'NHWC'; T: type in [real] = float}",
      {"The gradient of MaxPool, which goes to each window's first largest cell.", MaxPoolGradShape,
       MaxPoolRouteGradient});
  plugin.Op(
      "MaxPoolGradGrad(orig_input: T, orig_output: T, grad: T) -> (output: T) "
      "{ksize: list(int) >= 4; strides: list(int) >= 4; padding: string in ['SAME','VALID']; "
      "data_format: string in ['NHWC','NCHW'] = 'NHWC'; T: type in [real]}",
      {"Picks from grad the cells that MaxPool picked from its input.", PoolShape,
       MaxPoolRouteGradient});

  plugin.Op(
      "AvgPool3D(input: T) -> (output: T) {ksize: list(int) >= 5; strides: list(int) >= 5; "
      "padding: string in ['SAME','VALID']; data_format: string in ['NDHWC','NCDHW'] = 'NDHWC'; "
      "T: type in [floats]}",
      {"AvgPool, for volumes.", VolumePoolShape, AvgPoolGradient});
  plugin.Op(
      "AvgPool3DGrad(orig_input_shape: int32, grad: T) -> (output: T) {ksize: list(int) >= 5; "
      "strides: list(int) >= 5; padding: string in ['SAME','VALID']; "
      "data_format: string in ['NDHWC','NCDHW'] = 'NDHWC'; T: type in [floats]}",
      {"The gradient of AvgPool3D.", ShapeFromInput<0>, AvgPoolGradGradient});
  plugin.Op(
      "MaxPool3D(input: T) -> (output: T) {ksize: list(int) >= 5; strides: list(int) >= 5; "
      "padding: string in ['SAME','VALID']; data_format: string in ['NDHWC','NCDHW'] = 'NDHWC'; "
      "T: type in [half,bfloat16,float]}",
      {"MaxPool, for volumes.", VolumePoolShape, MaxGradient});
  plugin.Op(
      "MaxPool3DGrad(orig_input: TInput, orig_output: TInput, grad: T) -> (output: T) "
      "{ksize: list(int) >= 5; strides: list(int) >= 5; padding: string in ['SAME','VALID']; "
      "data_format: string in ['NDHWC','NCDHW'] = 'NDHWC'; "
      "T: type in [half,bfloat16,float] = float; TInput: type in [half,bfloat16,float] = float}",
      {"The gradient of MaxPool3D.", SameShape, MaxGradient});
  plugin.Op(
      "MaxPool3DGradGrad(orig_input: T, orig_output: T, grad: T) -> (output: T) "
      "{ksize: list(int) >= 5; strides: list(int) >= 5; padding: string in ['SAME','VALID']; "
      "data_format: string in ['NDHWC','NCDHW'] = 'NDHWC'; T: type in [real]}",
      {"Picks from grad the cells that MaxPool3D picked from its input.", VolumePoolShape,
       MaxGradient});
  plugin.Op(
      "MaxPoolV2(input: T, ksize: int32, strides: int32) -> (output: T) "
      "{T: type in [floats,signed,uint8,uint16,qint8] = float; "
      "padding: string in ['SAME','VALID']; "
      "data_format: string in ['NHWC','NCHW','NCHW_VECT_C'] = 'NHWC'}",
      {"MaxPool, with the window as inputs.", VolumePoolShape, MaxGradient});
  plugin.Op(
      "MaxPoolGradV2(orig_input: T, orig_output: T, grad: T, ksize: int32, strides: int32) "
      "-> (output: T) {padding: string in ['SAME','VALID']; "
      "data_format: string in ['NHWC','NCHW'] = 'NHWC'; T: type in [real] = float}",
      {"MaxPoolGrad, with the window as inputs.", SameShape, MaxGradient});
  plugin.Op(
      "MaxPoolGradGradV2(orig_input: T, orig_output: T, grad: T, ksize: int32, strides: int32) "
      "-> (output: T) {padding: string in ['SAME','VALID']; "
      "data_format: string in ['NHWC','NCHW'] = 'NHWC'; T: type in [real]}",
      {"MaxPoolGradGrad, with the window as inputs.", VolumePoolShape, MaxGradient});
  plugin.Op(
      "MaxPoolWithArgmax(input: T) -> (output: T, argmax: Targmax) {ksize: list(int) >= 4; "
      "strides: list(int) >= 4; Targmax: type in [int32,int64] = int64; "
      "padding: string in ['SAME','VALID']; include_batch_in_index: bool = false; "
      "T: type in [real]}",
      {"MaxPool, and the flat place of each largest cell.", VolumePoolShape, ArgmaxGradient});
  plugin.Op(
      "MaxPoolGradWithArgmax(input: T, grad: T, argmax: Targmax) -> (output: T) "
      "{ksize: list(int) >= 4; strides: list(int) >= 4; padding: string in ['SAME','VALID']; "
      "include_batch_in_index: bool = false; Targmax: type in [int32,int64]; T: type in [real]}",
      {"The gradient of MaxPoolWithArgmax.", SameShape});
}

}  // namespace std_ops
