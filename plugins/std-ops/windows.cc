// Convolution and pooling: the ops that slide a window over images.
#include "common/window.h"
#include "expressions.h"
#include "families.h"

namespace std_ops {
namespace {

// Adds a node with the forward node's window.
Value Windowed(const Gradient& g, const std::string& op, const std::vector<Value>& inputs) {
  std::vector<od::Attr> attrs = g.Copy({"ksize", "strides", "dilations", "padding", "data_format"});
  if (g.Str("padding") == "EXPLICIT") attrs.emplace_back(*g.Find("explicit_paddings"));
  return Apply(op.c_str(), inputs, attrs);
}

// A run may give an empty output for a window larger than its input, but a graph may not plan one.
void SetOutput(const Inference& node, const common::WindowGeometry& geometry) {
  for (const common::WindowAxis& axis : {geometry.rows, geometry.cols}) {
    od::Require(axis.output != 0 || axis.input == 0, "the window does not fit the input, of shape ",
                Show(node.shape(0)));
  }
  const common::Dims4 dims = geometry.OutputDims();
  node.Set(0, Ints(dims.begin(), dims.end()));
}

void ConvShape(Inference& node) {
  const common::Window window(node);
  const Ints input = WithRank(node.shape(0), 4, "input").dims();
  const Ints filter = WithRank(node.shape(1), 4, "filter").dims();
  SetOutput(node,
            node.op() == "Conv2D" ? window.Conv(input, filter) : window.Depthwise(input, filter));
}

// For a backprop op, whose input `kInput` gives the sizes of its output.
template <int kInput>
void BackpropShape(Inference& node) {
  node.Set(0, WithRank(ShapeFromValues(node.input(kInput), "the sizes"), 4, "the output"));
}

// A convolution and its two backprop ops are the three partial derivatives of one form that is
// linear in the input, the filter and the output's gradient. So each one's gradients are the other
// two.
class Convolution {
 public:
  explicit Convolution(const Gradient& g)
      : g_(g), name_(g.op().substr(0, g.op().find("Backprop"))) {}

  Value Output(Value input, Value filter) const { return Windowed(g_, name_, {input, filter}); }
  Value Input(Value like, Value filter, Value output) const {
    return Windowed(g_, name_ + "BackpropInput", {ShapeOf(like), filter, output});
  }
  Value Filter(Value input, Value like, Value output) const {
    return Windowed(g_, name_ + "BackpropFilter", {input, ShapeOf(like), output});
  }

 private:
  const Gradient& g_;
  std::string name_;
};

void ConvGradient(Gradient& g) {
  const Convolution conv(g);
  if (g.wants(0)) g.Set(0, conv.Input(g.x(0), g.x(1), g.dy()));
  if (g.wants(1)) g.Set(1, conv.Filter(g.x(0), g.x(1), g.dy()));
}

void BackpropInputGradient(Gradient& g) {
  const Convolution conv(g);
  if (g.wants(1)) g.Set(1, conv.Filter(g.dy(), g.x(1), g.x(2)));
  if (g.wants(2)) g.Set(2, conv.Output(g.dy(), g.x(1)));
}

void BackpropFilterGradient(Gradient& g) {
  const Convolution conv(g);
  if (g.wants(0)) g.Set(0, conv.Input(g.x(0), g.dy(), g.x(2)));
  if (g.wants(2)) g.Set(2, conv.Output(g.x(0), g.dy()));
}

// As in TensorFlow, a window that no kernel takes is refused by the run and not by the graph.
void PoolShape(Inference& node) {
  const Shape input = WithRank(node.shape(0), 4, "the input");
  node.Set(0, Shape::OfRank(4));
  if (std::ranges::min(node.Ints("ksize")) <= 0) return;
  const common::Window window(node);
  if (window.pools_spatially()) SetOutput(node, window.Pool(input.dims()));
}

void AvgPoolGradient(Gradient& g) {
  g.Set(0, Windowed(g, "AvgPoolGrad", {ShapeOf(g.x()), g.dy()}));
}

void AvgPoolGradGradient(Gradient& g) {
  if (g.wants(1)) g.Set(1, Windowed(g, "AvgPool", {g.dy()}));
}

void MaxPoolGradient(Gradient& g) { g.Set(0, Windowed(g, "MaxPoolGrad", {g.x(), g.y(), g.dy()})); }

void MaxPoolGradShape(Inference& node) { node.Set(0, WithRank(node.shape(0), 4, "orig_input")); }

// MaxPoolGrad and MaxPoolGradGrad move values along the same routes, in opposite directions.
void MaxPoolRouteGradient(Gradient& g) {
  const char* const opposite = g.op() == "MaxPoolGrad" ? "MaxPoolGradGrad" : "MaxPoolGrad";
  if (g.wants(0)) g.Set(0, ZerosLike(g.x(0)));
  if (g.wants(2)) g.Set(2, Windowed(g, opposite, {g.x(0), g.x(1), g.dy()}));
}

}  // namespace

void DefineWindowOps(od::Plugin& plugin) {
  const auto convolve = [&](const char* head, const char* types, const od::OpOptions& options) {
    const bool is_depthwise = std::string_view(head).starts_with("Depthwise");
    plugin.Op(
        od::Text(
            head, " -> (output: T) {T: type in [", types, "]; strides: list(int); ",
            is_depthwise ? "" : "use_cudnn_on_gpu: bool = true; ",
            "padding: string in ['SAME','VALID','EXPLICIT']; explicit_paddings: list(int) = []; "
            "data_format: string in ['NHWC','NCHW'] = 'NHWC'; dilations: list(int) = [1,1,1,1]}"),
        options);
  };
  convolve("Conv2D(input: T, filter: T)", "floats,int32",
           {"Slides a [height, width, in, out] filter over a batch of images.", ConvShape,
            ConvGradient});
  convolve("Conv2DBackpropInput(input_sizes: int32, filter: T, out_backprop: T)", "floats,int32",
           {"The gradient of Conv2D by its input: a transposed convolution.", BackpropShape<0>,
            BackpropInputGradient});
  convolve("Conv2DBackpropFilter(input: T, filter_sizes: int32, out_backprop: T)", "floats",
           {"The gradient of Conv2D by its filter.", BackpropShape<1>, BackpropFilterGradient});
  convolve("DepthwiseConv2dNative(input: T, filter: T)", "floats",
           {"Convolves each channel with filters of its own.", ConvShape, ConvGradient});
  convolve("DepthwiseConv2dNativeBackpropInput(input_sizes: int32, filter: T, out_backprop: T)",
           "floats",
           {"The gradient of DepthwiseConv2dNative by its input.", BackpropShape<0>,
            BackpropInputGradient});
  convolve("DepthwiseConv2dNativeBackpropFilter(input: T, filter_sizes: int32, out_backprop: T)",
           "floats",
           {"The gradient of DepthwiseConv2dNative by its filter.", BackpropShape<1>,
            BackpropFilterGradient});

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
}

}  // namespace std_ops
