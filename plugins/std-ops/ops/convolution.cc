// Convolutions of images and volumes, and the other ops that apply a window to each channel.
#include "common/general_convolution.h"
#include "definitions.h"
#include "windows.h"

namespace std_ops {
namespace {

void ConvShape(Inference& node) {
  const od::Window window(node);
  const Ints input = WithRank(node.shape(0), 4, "input").dims();
  const Ints filter = WithRank(node.shape(1), 4, "filter").dims();
  SetOutput(node,
            node.op() == "Conv2D" ? window.Conv(input, filter) : window.Depthwise(input, filter));
}

// Conv2DBackpropInput may be given only the height and the width of its output.
void BackpropInputShape(Inference& node) {
  const Shape sizes = ShapeFromValues(node.input(0), "the sizes");
  if (sizes.rank() != 2) return BackpropShape<0>(node);
  const int64_t channels = WithRank(node.shape(1), 4, "filter").dims()[2];
  const int64_t batch = WithRank(node.shape(2), 4, "out_backprop").dims()[0];
  const int64_t height = sizes.dims()[0];
  const int64_t width = sizes.dims()[1];
  if (od::Window(node).channels_first()) {
    node.Set(0, Ints{batch, channels, height, width});
  } else {
    node.Set(0, Ints{batch, height, width, channels});
  }
}

void Conv3DShape(Inference& node) {
  const common::VolumeAttrs attrs(node);
  const Ints filter = WithRank(node.shape(1), 5, "filter").dims();
  const od::DimVector window = common::Volume::FilterSizes(filter, attrs.channels_first);
  SetDims(node, attrs.Resolve(WithRank(node.shape(0), 5, "input").dims(), window, attrs.strides)
                    .OutputDims(filter[4]));
}

void GeneralConvShape(Inference& node) {
  const common::GeneralConvolution convolution(node);
  if (!node.shape(0).has_rank()) return;
  const Shape filter = WithRank(node.shape(1), convolution.spatial_axes() + 2, "filter");
  SetDims(node, convolution.Resolve(node.shape(0).dims(), filter.dims()).result);
}

template <int kInput>
void InputShape(Inference& node) {
  node.Set(0, node.shape(kInput));
}

// A convolution and its two backprop ops are the three partial derivatives of one form that is
// linear in the input, the filter and the output's gradient. So each one's gradients are the other
// two.
class Convolution {
 public:
  explicit Convolution(const Gradient& g)
      : g_(g),
        name_(g.op().substr(0, g.op().find("Backprop"))),
        version_(name_ == "Conv3D" ? "V2" : "") {}

  Value Output(Value input, Value filter) const { return Windowed(g_, name_, {input, filter}); }
  Value Input(Value like, Value filter, Value output) const {
    return Windowed(g_, name_ + "BackpropInput" + version_, {ShapeOf(like), filter, output});
  }
  Value Filter(Value input, Value like, Value output) const {
    return Windowed(g_, name_ + "BackpropFilter" + version_, {input, ShapeOf(like), output});
  }

 private:
  const Gradient& g_;
  std::string name_;
  const char* version_;  // of the backprop ops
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

void DilationShape(Inference& node) {
  const common::VolumeAttrs attrs(node);
  const Shape filter = WithRank(node.shape(1), 3, "filter");
  const Ints window = {1, filter.dim(0), filter.dim(1), 1};
  SetDims(node, attrs.Resolve(WithRank(node.shape(0), 4, "input").dims(), window, attrs.strides)
                    .OutputDims(filter.dim(2)));
}

void DilationGradient(Gradient& g) {
  const std::vector<od::Attr> window = g.Copy({"strides", "rates", "padding"});
  if (g.wants(0)) g.Set(0, Apply("Dilation2DBackpropInput", {g.x(0), g.x(1), g.dy()}, window));
  if (g.wants(1)) g.Set(1, Apply("Dilation2DBackpropFilter", {g.x(0), g.x(1), g.dy()}, window));
}

void PatchesShape(Inference& node) {
  const common::VolumeAttrs attrs(node);
  const common::Volume volume =
      attrs.Resolve(WithRank(node.shape(0), attrs.rank, "the input").dims());
  SetDims(node, volume.OutputDims(MultiplySizes(volume.channels, volume.taps())));
}

// Patches of the elements' serial numbers, from 1, tell where each came from. Padding gives 0.
void PatchesGradient(Gradient& g) {
  const Value count = SizeOf(g.x(), OD_INT64);
  const Value places = Apply(std::string(g.op()).c_str(), {ReshapeLike(Iota(count) + 1, g.x())},
                             g.Copy({"ksizes", "strides", "rates", "padding"}));
  g.Set(0, ReshapeLike(Apply("UnsortedSegmentSum", {g.dy(), places - 1, count}), g.x()));
}

}  // namespace

void RegisterConvolution(od::Plugin& plugin) {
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
           {"The gradient of Conv2D by its input: a transposed convolution.", BackpropInputShape,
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
      "Conv3D(input: T, filter: T) -> (output: T) {T: type in [floats]; strides: list(int) >= 5; "
      "padding: string in ['SAME','VALID']; data_format: string in ['NDHWC','NCDHW'] = 'NDHWC'; "
      "dilations: list(int) = [1,1,1,1,1]}",
      {"Slides a [depth, height, width, in, out] filter over a batch of volumes.", Conv3DShape,
       ConvGradient});
  plugin.Op(
      "Conv3DBackpropInputV2(input_sizes: Tshape, filter: T, out_backprop: T) -> (output: T) "
      "{T: type in [floats]; strides: list(int) >= 5; padding: string in ['SAME','VALID']; "
      "data_format: string in ['NDHWC','NCDHW'] = 'NDHWC'; dilations: list(int) = [1,1,1,1,1]; "
      "Tshape: type in [int32,int64] = int32}",
      {"The gradient of Conv3D by its input: a transposed convolution.", ShapeFromInput<0>,
       BackpropInputGradient});
  plugin.Op(
      "Conv3DBackpropFilterV2(input: T, filter_sizes: int32, out_backprop: T) -> (output: T) "
      "{T: type in [floats]; strides: list(int) >= 5; padding: string in ['SAME','VALID']; "
      "data_format: string in ['NDHWC','NCDHW'] = 'NDHWC'; dilations: list(int) = [1,1,1,1,1]}",
      {"The gradient of Conv3D by its filter.", ShapeFromInput<1>, BackpropFilterGradient});
  plugin.Op(
      "Conv3DBackpropInput(input: T, filter: T, out_backprop: T) -> (output: T) "
      "{T: type in [half,float,double]; strides: list(int) >= 5; "
      "padding: string in ['SAME','VALID']; dilations: list(int) = [1,1,1,1,1]}",
      {"An older form of Conv3DBackpropInputV2.", SameShape});
  plugin.Op(
      "Conv3DBackpropFilter(input: T, filter: T, out_backprop: T) -> (output: T) "
      "{T: type in [half,float,double]; strides: list(int) >= 5; "
      "padding: string in ['SAME','VALID']; dilations: list(int) = [1,1,1,1,1]}",
      {"An older form of Conv3DBackpropFilterV2.", InputShape<1>});

  const std::string dilation_attrs =
      " {T: type in [real]; strides: list(int) >= 4; rates: list(int) >= 4; "
      "padding: string in ['SAME','VALID']}";
  plugin.Op("Dilation2D(input: T, filter: T) -> (output: T)" + dilation_attrs,
            {"The largest sum of a cell and the filter under each window.", DilationShape,
             DilationGradient});
  plugin.Op("Dilation2DBackpropInput(input: T, filter: T, out_backprop: T) -> (in_backprop: T)" +
                dilation_attrs,
            {"The gradient of Dilation2D by its input.", SameShape});
  plugin.Op(
      "Dilation2DBackpropFilter(input: T, filter: T, out_backprop: T) -> (filter_backprop: T)" +
          dilation_attrs,
      {"The gradient of Dilation2D by its filter.", InputShape<1>});
  plugin.Op(
      "ExtractImagePatches(images: T) -> (patches: T) {ksizes: list(int) >= 4; "
      "strides: list(int) >= 4; rates: list(int) >= 4; T: type in [real,complex,bool]; "
      "padding: string in ['SAME','VALID']}",
      {"Puts the cells under each window into the channels of one pixel.", PatchesShape,
       PatchesGradient});
  plugin.Op(
      "ExtractVolumePatches(input: T) -> (patches: T) {ksizes: list(int) >= 5; "
      "strides: list(int) >= 5; T: type in [real]; padding: string in ['SAME','VALID']}",
      {"ExtractImagePatches, for volumes.", PatchesShape, PatchesGradient});
  plugin.Op(
      "Conv(input: T, filter: T) -> (output: T) {T: type in [floats,int32]; strides: list(int); "
      "padding: string in ['SAME','VALID','EXPLICIT']; explicit_paddings: list(int) = []; "
      "data_format: string in ['CHANNELS_FIRST','CHANNELS_LAST'] = 'CHANNELS_LAST'; "
      "dilations: list(int) = []; batch_dims: int = 1; groups: int = 1}",
      {"A convolution over one to three axes, with groups and any number of batch axes.",
       GeneralConvShape});
}

}  // namespace std_ops
