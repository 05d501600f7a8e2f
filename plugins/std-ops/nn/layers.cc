// 3-D convolution and pooling, the rarer 2-D window ops, and the layers of older models.
#include "common/volume.h"
#include "expressions.h"
#include "nn/families.h"

namespace std_ops {
namespace {

void SetDims(const Inference& node, const od::DimVector& dims) {
  for (int i = 0; i < node.output_count(); ++i) node.Set(i, Ints(dims.begin(), dims.end()));
}

Value Windowed(const Gradient& g, const char* op, const std::vector<Value>& inputs) {
  return Apply(op, inputs,
               g.Copy({"ksize", "strides", "dilations", "padding", "data_format",
                       "include_batch_in_index"}));
}

void ConvShape(Inference& node) {
  const common::VolumeAttrs attrs(node);
  const Ints filter = WithRank(node.shape(1), 5, "filter").dims();
  const od::DimVector window = common::Volume::FilterSizes(filter, attrs.channels_first);
  SetDims(node, attrs.Resolve(WithRank(node.shape(0), 5, "input").dims(), window, attrs.strides)
                    .OutputDims(filter[4]));
}

template <int kInput>
void InputShape(Inference& node) {
  node.Set(0, node.shape(kInput));
}

// Each of the three ops is linear in two of the input, the filter and the output's gradient. Its
// own gradient stands in for the third.
void ConvGradient(Gradient& g) {
  const int own = g.op() == "Conv3D" ? 2 : g.op() == "Conv3DBackpropInputV2" ? 0 : 1;
  const auto tensor = [&](int role) { return role == own ? g.dy() : g.x(role); };
  if (own != 0 && g.wants(0))
    g.Set(0, Windowed(g, "Conv3DBackpropInputV2", {ShapeOf(g.x(0)), tensor(1), tensor(2)}));
  if (own != 1 && g.wants(1))
    g.Set(1, Windowed(g, "Conv3DBackpropFilterV2", {tensor(0), ShapeOf(g.x(1)), tensor(2)}));
  if (own != 2 && g.wants(2)) g.Set(2, Windowed(g, "Conv3D", {tensor(0), tensor(1)}));
}

void PoolShape(Inference& node) {
  const common::VolumeAttrs attrs(node);
  const Ints input = WithRank(node.shape(0), attrs.rank, "the input").dims();
  if (attrs.sizes.empty()) {
    const std::optional<Ints> sizes = KnownValues(node.input(node.input_count() - 2));
    const std::optional<Ints> strides = KnownValues(node.input(node.input_count() - 1));
    if (!sizes || !strides || sizes->empty() || strides->empty())
      return node.Set(0, Shape::OfRank(attrs.rank));
    const common::Volume volume = attrs.Resolve(input, *sizes, *strides);
    return SetDims(node, volume.OutputDims(volume.channels));
  }
  const common::Volume volume = attrs.Resolve(input);
  SetDims(node, volume.OutputDims(
                    MultiplySizes(volume.channels, node.Has("ksizes") ? volume.taps() : 1)));
}

void DilationShape(Inference& node) {
  const common::VolumeAttrs attrs(node);
  const Shape filter = WithRank(node.shape(1), 3, "filter");
  const Ints window = {1, filter.dim(0), filter.dim(1), 1};
  SetDims(node, attrs.Resolve(WithRank(node.shape(0), 4, "input").dims(), window, attrs.strides)
                    .OutputDims(filter.dim(2)));
}

void AverageGradient(Gradient& g) {
  g.Set(0, Windowed(g, "AvgPool3DGrad", {ShapeOf(g.x()), g.dy()}));
}
void AverageGradGradient(Gradient& g) { g.Set(1, Windowed(g, "AvgPool3D", {g.dy()})); }

// The Grad and GradGrad ops move values along the forward op's routes, in opposite directions.
void MaxGradient(Gradient& g) {
  const bool is_forward = g.op().find("Grad") == std::string_view::npos;
  const bool is_backward = !is_forward && g.op().find("GradGrad") == std::string_view::npos;
  const bool is_v2 = g.op().ends_with("V2");
  std::vector<Value> inputs = {g.x(), is_forward ? g.y() : g.x(1), g.dy()};
  if (is_v2) inputs.insert(inputs.end(), {g.x(g.input_count() - 2), g.x(g.input_count() - 1)});
  const std::string op = od::Text(is_v2 ? "MaxPoolGrad" : "MaxPool3DGrad",
                                  is_backward ? "Grad" : "", is_v2 ? "V2" : "");
  g.Set(is_forward ? 0 : 2, Windowed(g, op.c_str(), inputs));
}

void ArgmaxGradient(Gradient& g) {
  g.Set(0, Windowed(g, "MaxPoolGradWithArgmax", {g.x(), g.dy(), g.y(1)}));
}

// Patches of the elements' serial numbers, from 1, tell where each came from. Padding gives 0.
void PatchesGradient(Gradient& g) {
  const Value count = SizeOf(g.x(), OD_INT64);
  const Value places = Apply("ExtractImagePatches", {ReshapeLike(Iota(count) + 1, g.x())},
                             g.Copy({"ksizes", "strides", "rates", "padding"}));
  g.Set(0, ReshapeLike(Apply("UnsortedSegmentSum", {g.dy(), places - 1, count}), g.x()));
}

void ResponseGradient(Gradient& g) {
  g.Set(0, Apply("LRNGrad", {g.dy(), g.x(), g.y()},
                 g.Copy({"depth_radius", "bias", "alpha", "beta"})));
}

void QuantGradient(Gradient& g) {
  std::vector<Value> inputs = {g.dy()};
  for (int i = 0; i < g.input_count(); ++i) inputs.push_back(g.x(i));
  const Value parts = Apply(od::Text(g.op(), "Gradient").c_str(), inputs,
                            g.Copy({"min", "max", "num_bits", "narrow_range"}));
  for (int i = 0; i < g.input_count(); ++i) g.Set(i, parts.output(i));
}

void QuantGradShapes(Inference& node) {
  for (int i = 0; i < node.output_count(); ++i) node.Set(i, node.shape(i + 1));
}

void CellShapes(Inference& node) {
  const bool has_time = node.op().starts_with("Block");
  const Shape state = WithRank(node.shape(has_time ? 2 : 1), 2, "the state");
  for (int i = 0; i < node.output_count(); ++i)
    node.Set(i, has_time ? Insert(state, 0, WithRank(node.shape(1), 3, "x").dim(0)) : state);
}

}  // namespace

void DefineVolumes(od::Plugin& plugin) {
  plugin.Op(
      "Conv3D(input: T, filter: T) -> (output: T) {T: type in [floats]; strides: list(int) >= 5; "
      "padding: string in ['SAME','VALID']; data_format: string in ['NDHWC','NCDHW'] = 'NDHWC'; "
      "dilations: list(int) = [1,1,1,1,1]}",
      {"Slides a [depth, height, width, in, out] filter over a batch of volumes.", ConvShape,
       ConvGradient});
  plugin.Op(
      "Conv3DBackpropInputV2(input_sizes: Tshape, filter: T, out_backprop: T) -> (output: T) "
      "{T: type in [floats]; strides: list(int) >= 5; padding: string in ['SAME','VALID']; "
      "data_format: string in ['NDHWC','NCDHW'] = 'NDHWC'; dilations: list(int) = [1,1,1,1,1]; "
      "Tshape: type in [int32,int64] = int32}",
      {"The gradient of Conv3D by its input: a transposed convolution.", ShapeFromInput<0>,
       ConvGradient});
  plugin.Op(
      "Conv3DBackpropFilterV2(input: T, filter_sizes: int32, out_backprop: T) -> (output: T) "
      "{T: type in [floats]; strides: list(int) >= 5; padding: string in ['SAME','VALID']; "
      "data_format: string in ['NDHWC','NCDHW'] = 'NDHWC'; dilations: list(int) = [1,1,1,1,1]}",
      {"The gradient of Conv3D by its filter.", ShapeFromInput<1>, ConvGradient});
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
  plugin.Op(
      "AvgPool3D(input: T) -> (output: T) {ksize: list(int) >= 5; strides: list(int) >= 5; "
      "padding: string in ['SAME','VALID']; data_format: string in ['NDHWC','NCDHW'] = 'NDHWC'; "
      "T: type in [floats]}",
      {"AvgPool, for volumes.", PoolShape, AverageGradient});
  plugin.Op(
      "AvgPool3DGrad(orig_input_shape: int32, grad: T) -> (output: T) {ksize: list(int) >= 5; "
      "strides: list(int) >= 5; padding: string in ['SAME','VALID']; "
      "data_format: string in ['NDHWC','NCDHW'] = 'NDHWC'; T: type in [floats]}",
      {"The gradient of AvgPool3D.", ShapeFromInput<0>, AverageGradGradient});
  plugin.Op(
      "MaxPool3D(input: T) -> (output: T) {ksize: list(int) >= 5; strides: list(int) >= 5; "
      "padding: string in ['SAME','VALID']; data_format: string in ['NDHWC','NCDHW'] = 'NDHWC'; "
      "T: type in [half,bfloat16,float]}",
      {"MaxPool, for volumes.", PoolShape, MaxGradient});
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
      {"Picks from grad the cells that MaxPool3D picked from its input.", PoolShape, MaxGradient});
  plugin.Op(
      "MaxPoolV2(input: T, ksize: int32, strides: int32) -> (output: T) "
      "{T: type in [floats,signed,uint8,uint16,qint8] = float; "
      "padding: string in ['SAME','VALID']; "
      "data_format: string in ['NHWC','NCHW','NCHW_VECT_C'] = 'NHWC'}",
      {"MaxPool, with the window as inputs.", PoolShape, MaxGradient});
  plugin.Op(
      "MaxPoolGradV2(orig_input: T, orig_output: T, grad: T, ksize: int32, strides: int32) "
      "-> (output: T) {padding: string in ['SAME','VALID']; "
      "data_format: string in ['NHWC','NCHW'] = 'NHWC'; T: type in [real] = float}",
      {"MaxPoolGrad, with the window as inputs.", SameShape, MaxGradient});
  plugin.Op(
      "MaxPoolGradGradV2(orig_input: T, orig_output: T, grad: T, ksize: int32, strides: int32) "
      "-> (output: T) {padding: string in ['SAME','VALID']; "
      "data_format: string in ['NHWC','NCHW'] = 'NHWC'; T: type in [real]}",
      {"MaxPoolGradGrad, with the window as inputs.", PoolShape, MaxGradient});
  plugin.Op(
      "MaxPoolWithArgmax(input: T) -> (output: T, argmax: Targmax) {ksize: list(int) >= 4; "
      "strides: list(int) >= 4; Targmax: type in [int32,int64] = int64; "
      "padding: string in ['SAME','VALID']; include_batch_in_index: bool = false; "
      "T: type in [real]}",
      {"MaxPool, and the flat place of each largest cell.", PoolShape, ArgmaxGradient});
  plugin.Op(
      "MaxPoolGradWithArgmax(input: T, grad: T, argmax: Targmax) -> (output: T) "
      "{ksize: list(int) >= 4; strides: list(int) >= 4; padding: string in ['SAME','VALID']; "
      "include_batch_in_index: bool = false; Targmax: type in [int32,int64]; T: type in [real]}",
      {"The gradient of MaxPoolWithArgmax.", SameShape});
  plugin.Op(
      "ExtractImagePatches(images: T) -> (patches: T) {ksizes: list(int) >= 4; "
      "strides: list(int) >= 4; rates: list(int) >= 4; T: type in [real,complex,bool]; "
      "padding: string in ['SAME','VALID']}",
      {"Puts the cells under each window into the channels of one pixel.", PoolShape,
       PatchesGradient});
  plugin.Op(
      "Dilation2D(input: T, filter: T) -> (output: T) {T: type in [real]; strides: list(int) "
      ">= 4; rates: list(int) >= 4; padding: string in ['SAME','VALID']}",
      {"The largest sum of a cell and the filter under each window.", DilationShape});
}

void DefineLayers(od::Plugin& plugin) {
  plugin.Op(
      "Dequantize(input: T, min_range: float, max_range: float) -> (output: dtype) "
      "{T: type in [quantized]; "
      "mode: string in ['MIN_COMBINED','MIN_FIRST','SCALED'] = 'MIN_COMBINED'; "
      "narrow_range: bool = false; axis: int = -1; dtype: type in [bfloat16,float] = float}",
      {"The numbers that quantized codes stand for within a range.", SameShape, NoGradient});
  plugin.Op(
      "LRN(input: T) -> (output: T) {depth_radius: int = 5; bias: float = 1; alpha: float = 1; "
      "beta: float = 0.5; T: type in [half,bfloat16,float] = float}",
      {"Divides each element by a power of the squares in neighbouring channels.", SameShape,
       ResponseGradient});
  plugin.Op(
      "LRNGrad(input_grads: T, input_image: T, output_image: T) -> (output: T) "
      "{depth_radius: int = 5; bias: float = 1; alpha: float = 1; beta: float = 0.5; "
      "T: type in [half,bfloat16,float] = float}",
      {"The gradient of LRN.", MergedShape});
  plugin.Op(
      "BatchNormWithGlobalNormalization(t: T, m: T, v: T, beta: T, gamma: T) -> (result: T) "
      "{T: type in [numeric]; variance_epsilon: float; scale_after_normalization: bool}",
      {"Batch normalization by given statistics, as the oldest graphs have it.", SameShape});
  plugin.Op(
      "FakeQuantWithMinMaxArgs(inputs: float) -> (outputs: float) {min: float = -6; "
      "max: float = 6; num_bits: int = 8; narrow_range: bool = false}",
      {"Rounds to an even grid over a range, shifted so that it holds zero.", SameShape,
       QuantGradient});
  plugin.Op(
      "FakeQuantWithMinMaxVars(inputs: float, min: float, max: float) -> (outputs: float) "
      "{num_bits: int = 8; narrow_range: bool = false}",
      {"FakeQuantWithMinMaxArgs, with the range as inputs.", SameShape, QuantGradient});
  plugin.Op(
      "FakeQuantWithMinMaxVarsPerChannel(inputs: float, min: float, max: float) "
      "-> (outputs: float) {num_bits: int = 8; narrow_range: bool = false}",
      {"FakeQuantWithMinMaxVars, with a range for each channel.", SameShape, QuantGradient});
  plugin.Op(
      "FakeQuantWithMinMaxArgsGradient(gradients: float, inputs: float) -> (backprops: float) "
      "{min: float = -6; max: float = 6; num_bits: int = 8; narrow_range: bool = false}",
      {"Passes on the gradient of the elements within the range.", QuantGradShapes});
  plugin.Op(
      "FakeQuantWithMinMaxVarsGradient(gradients: float, inputs: float, min: float, max: float) "
      "-> (backprops_wrt_input: float, backprop_wrt_min: float, backprop_wrt_max: float) "
      "{num_bits: int = 8; narrow_range: bool = false}",
      {"The gradient of FakeQuantWithMinMaxVars.", QuantGradShapes});
  plugin.Op(
      "FakeQuantWithMinMaxVarsPerChannelGradient(gradients: float, inputs: float, min: float, "
      "max: float) -> (backprops_wrt_input: float, backprop_wrt_min: float, "
      "backprop_wrt_max: float) {num_bits: int = 8; narrow_range: bool = false}",
      {"The gradient of FakeQuantWithMinMaxVarsPerChannel.", QuantGradShapes});
  plugin.Op(
      "LSTMBlockCell(x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T) -> (i: T, "
      "cs: T, f: T, o: T, ci: T, co: T, h: T) {forget_bias: float = 1; cell_clip: float = 3; "
      "use_peephole: bool = false; T: type in [half,float]}",
      {"One step of an LSTM, with its gates in the order input, candidate, forget, output.",
       CellShapes});
  plugin.Op(
      "BlockLSTM(seq_len_max: int64, x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, "
      "b: T) -> (i: T, cs: T, f: T, o: T, ci: T, co: T, h: T) {forget_bias: float = 1; "
      "cell_clip: float = 3; use_peephole: bool = false; T: type in [half,float]}",
      {"LSTMBlockCell, along a sequence.", CellShapes});
  plugin.Op(
      "BlockLSTMV2(seq_len_max: int64, x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, "
      "wco: T, b: T) -> (i: T, cs: T, f: T, o: T, ci: T, co: T, h: T) {cell_clip: float = 0; "
      "use_peephole: bool = false; T: type in [half,float]}",
      {"BlockLSTM, with the forget gate before the candidate.", CellShapes});
  plugin.Op(
      "GRUBlockCell(x: T, h_prev: T, w_ru: T, w_c: T, b_ru: T, b_c: T) -> (r: T, u: T, c: T, "
      "h: T) {T: type in [float]}",
      {"One step of a GRU.", CellShapes});
}

}  // namespace std_ops
