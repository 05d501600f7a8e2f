// Making and reading quantized numbers, and simulating them.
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

// The shape of the two bounds that follow input `data`: a scalar, or a vector along `axis`.
Shape QuantRangeShape(const Inference& node, int data) {
  const int64_t axis = node.Int("axis");
  od::Require(axis >= -1 && axis < INT32_MAX,
              "axis must be -1 for one range, or count from the front, but is ", axis);
  const int rank = axis == -1 ? 0 : 1;
  Shape range = Merge(WithRank(node.shape(data + 1), rank, "the minimum"),
                      WithRank(node.shape(data + 2), rank, "the maximum"), "the range's bounds");
  if (axis == -1) return range;
  const Shape input = WithRankAtLeast(node.shape(data), axis + 1, "input");
  return {MergeSizes(range.dim(0), input.dim(axis), "the sizes of the range and of the axis")};
}

void QuantizeShapes(Inference& node) {
  node.Set(0, node.shape(0));
  for (const int side : {1, 2}) node.Set(side, QuantRangeShape(node, 0));
}

void QuantizeAndDequantizeShape(Inference& node) {
  QuantRangeShape(node, 0);
  if (node.input_count() == 4) RequireScalar(node.shape(3), "num_bits");
  node.Set(0, node.shape(0));
}

void QuantizeAndDequantizeGradShapes(Inference& node) {
  node.Set(0, Merge(node.shape(0), node.shape(1), "gradients and input"));
  for (const int side : {1, 2}) node.Set(side, QuantRangeShape(node, 1));
}

// As if nothing were rounded or clipped.
void StraightThroughGradient(Gradient& g) { g.Set(0, g.dy()); }

// The last three inputs are the data and its range. The gradient op is linear in its first.
void WithinRangeGradient(Gradient& g) {
  const int data = g.input_count() - 3;
  const Value parts = Apply("QuantizeAndDequantizeV4Grad",
                            {g.dy(), g.x(data), g.x(data + 1), g.x(data + 2)}, g.Copy({"axis"}));
  g.Set(0, parts);
  for (const int side : {1, 2}) g.Set(data + side, parts.output(side));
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
      "QuantizeV2(input: float, min_range: float, max_range: float) "
      "-> (output: T, output_min: float, output_max: float) {T: type in [quantized]; "
      "mode: string in ['MIN_COMBINED','MIN_FIRST','SCALED'] = 'MIN_COMBINED'; "
      "round_mode: string in ['HALF_AWAY_FROM_ZERO','HALF_TO_EVEN'] = 'HALF_AWAY_FROM_ZERO'; "
      "narrow_range: bool = false; axis: int = -1; ensure_minimum_range: float = 0.01}",
      {"The codes of numbers within a range, and the range that the codes really cover.",
       QuantizeShapes, NoGradient});
  plugin.Op(
      "QuantizeAndDequantize(input: T) -> (output: T) {signed_input: bool = true; "
      "num_bits: int = 8; range_given: bool = false; input_min: float = 0; input_max: float = 0; "
      "T: type in [floats]}",
      {"QuantizeAndDequantizeV2, with the range as attributes.", SameShape,
       StraightThroughGradient});
  const char* rounding =
      "(input: T, input_min: T, input_max: T) -> (output: T) {signed_input: bool = true; "
      "num_bits: int = 8; range_given: bool = false; T: type in [floats]; "
      "round_mode: string in ['HALF_TO_EVEN','HALF_UP'] = 'HALF_TO_EVEN'; "
      "narrow_range: bool = false; axis: int = -1}";
  plugin.Op(od::Text("QuantizeAndDequantizeV2", rounding),
            {"Rounds to multiples of a step that just covers a range, or else the input.",
             QuantizeAndDequantizeShape, StraightThroughGradient});
  plugin.Op(
      "QuantizeAndDequantizeV3(input: T, input_min: T, input_max: T, num_bits: int32) "
      "-> (output: T) {signed_input: bool = true; range_given: bool = true; T: type in [floats]; "
      "narrow_range: bool = false; axis: int = -1}",
      {"QuantizeAndDequantizeV2, with the number of bits as an input.", QuantizeAndDequantizeShape,
       StraightThroughGradient});
  plugin.Op(od::Text("QuantizeAndDequantizeV4", rounding),
            {"QuantizeAndDequantizeV2, but no gradient passes outside the range.",
             QuantizeAndDequantizeShape, WithinRangeGradient});
  plugin.Op(
      "QuantizeAndDequantizeV4Grad(gradients: T, input: T, input_min: T, input_max: T) "
      "-> (input_backprop: T, input_min_backprop: T, input_max_backprop: T) "
      "{T: type in [floats]; axis: int = -1}",
      {"The gradient of QuantizeAndDequantizeV4.", QuantizeAndDequantizeGradShapes,
       WithinRangeGradient});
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
