// Reading quantized numbers, and simulating them in training.
#include "definitions.h"

namespace std_ops {
namespace {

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

}  // namespace

void RegisterQuantization(od::Plugin& plugin) {
  plugin.Op(
      "Dequantize(input: T, min_range: float, max_range: float) -> (output: dtype) "
      "{T: type in [quantized]; "
      "mode: string in ['MIN_COMBINED','MIN_FIRST','SCALED'] = 'MIN_COMBINED'; "
      "narrow_range: bool = false; axis: int = -1; dtype: type in [bfloat16,float] = float}",
      {"The numbers that quantized codes stand for within a range.", SameShape, NoGradient});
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
}

}  // namespace std_ops
