// Fused recurrent cells, and decoding the sequences that they give.
#include "definitions.h"

namespace std_ops {
namespace {

void CellShapes(Inference& node) {
  const bool has_time = node.op().starts_with("Block");
  const Shape state = WithRank(node.shape(has_time ? 2 : 1), 2, "the state");
  for (int i = 0; i < node.output_count(); ++i)
    node.Set(i, has_time ? Insert(state, 0, WithRank(node.shape(1), 3, "x").dim(0)) : state);
}

// Each gradient is shaped like the input that it belongs to.
void LstmGradShapes(Inference& node) {
  for (int i = 0; i < node.output_count(); ++i) node.Set(i, node.shape(1 + i));
}

// The gradients by the sums of `gates` gates lie side by side.
Shape GateSumsShape(const Shape& state, int64_t gates) {
  return {state.dim(0), MultiplySizes(state.dim(1), gates)};
}

void LstmCellGradShapes(Inference& node) {
  const Shape state = WithRank(node.shape(1), 2, "cs_prev");
  node.Set(0, state);
  node.Set(1, GateSumsShape(state, 4));
  for (int i = 2; i < node.output_count(); ++i) node.Set(i, node.shape(2 + i));
}

void GruCellGradShapes(Inference& node) {
  const Shape state = WithRank(node.shape(1), 2, "h_prev");
  node.Set(0, WithRank(node.shape(0), 2, "x"));
  node.Set(1, state);
  node.Set(2, state);
  node.Set(3, GateSumsShape(state, 2));
}

// One cell is a sequence of one step.
void LstmGradient(Gradient& g) {
  enum Result : uint8_t { kInputGate, kState, kForgetGate, kHidden = 6, kCount };
  const int first = g.op() == "LSTMBlockCell" ? 0 : 1;
  const auto along_time = [&](Value x) { return first == 0 ? ExpandDims(x, 0) : x; };
  std::vector<Value> inputs = {first == 0 ? Index(g.x(), 1, OD_INT64) : g.x(0),
                               along_time(g.x(first))};
  for (int i = first + 1; i < g.input_count(); ++i) inputs.push_back(g.x(i));
  for (int i = 0; i < kCount; ++i) {
    if (g.has_dy(i) && i != kState && i != kHidden) {
      od::Fail(OD_UNIMPLEMENTED,
               "only its outputs cs and h pass a gradient; put a StopGradient "
               "after output ",
               i);
    }
    Value result = g.y(i);
    // A state that was clipped passes no gradient back, like one whose gates were shut.
    if (g.Float("cell_clip") > 0 && (i == kInputGate || i == kForgetGate)) {
      const Value limit = Scalar(result, g.Float("cell_clip"));
      result = Mask(Apply("Less", {Apply("Abs", {g.y(kState)}), limit}), result);
    }
    inputs.push_back(along_time(result));
  }
  inputs.push_back(along_time(g.dy(kState)));
  inputs.push_back(along_time(g.dy(kHidden)));
  const char* op = g.op().ends_with("V2") ? "BlockLSTMGradV2" : "BlockLSTMGrad";
  const Value gradients = Apply(op, inputs, g.Copy({"use_peephole"}));
  g.Set(first, first == 0 ? ReshapeLike(gradients, g.x()) : gradients);
  for (int i = first + 1; i < g.input_count(); ++i) g.Set(i, gradients.output(i - first));
}

// The cell is [r, u] = sigmoid([x, before] w_ru + b_ru), c = tanh([x, before r] w_c + b_c) and
// h = u before + (1 - u) c.
void GruGradient(Gradient& g) {
  const Value x = g.x(0);
  const Value before = g.x(1);
  const Value r = g.y(0);
  const Value u = g.y(1);
  const Value c = g.y(2);
  const Value columns = Index(x, 1);
  const Value widths = Pack({GatherLast(ShapeOf(x), columns), Index(x, -1)});
  // Sets the gradients of one layer's weights and bias, and returns those of its two inputs.
  const auto through_layer = [&](int weights, int bias, Value state, Value d_sums) {
    g.Set(weights, Apply("MatMul", {Concat({x, state}, columns), d_sums}, {{"transpose_a", true}}));
    g.Set(bias, Sum(d_sums, {0}));
    const Value d_inputs = Apply("MatMul", {d_sums, g.x(weights)}, {{"transpose_b", true}});
    const Value parts = Apply("SplitV", {d_inputs, widths, columns}, {{"num_split", 2}});
    return std::pair(parts.output(0), parts.output(1));
  };
  const auto plus_own = [&](Value gradient, int output) {
    return g.has_dy(output) ? gradient + g.dy(output) : gradient;
  };
  const Value d_h = g.dy(3);
  const Value d_c = plus_own(d_h * (1 - u), 2);
  const auto [d_x_by_c, d_reset] = through_layer(3, 5, before * r, Apply("TanhGrad", {c, d_c}));
  const Value d_r = Apply("SigmoidGrad", {r, plus_own(d_reset * before, 0)});
  const Value d_u = Apply("SigmoidGrad", {u, plus_own(d_h * (before - c), 1)});
  const auto [d_x_by_gates, d_before] = through_layer(2, 4, before, Concat({d_r, d_u}, columns));
  g.Set(0, d_x_by_c + d_x_by_gates);
  g.Set(1, d_before + d_reset * r + d_h * u);
}

void DecoderShapes(Inference& node) {
  SparseMatrixShapes(node);
  node.Set(3, {WithRank(node.shape(0), 3, "inputs").dim(1), 1});
}

}  // namespace

void RegisterRecurrent(od::Plugin& plugin) {
  plugin.Op(
      "LSTMBlockCell(x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T) -> (i: T, "
      "cs: T, f: T, o: T, ci: T, co: T, h: T) {forget_bias: float = 1; cell_clip: float = 3; "
      "use_peephole: bool = false; T: type in [half,float]}",
      {"One step of an LSTM, with its gates in the order input, candidate, forget, output.",
       CellShapes, LstmGradient});
  plugin.Op(
      "BlockLSTM(seq_len_max: int64, x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, "
      "b: T) -> (i: T, cs: T, f: T, o: T, ci: T, co: T, h: T) {forget_bias: float = 1; "
      "cell_clip: float = 3; use_peephole: bool = false; T: type in [half,float]}",
      {"LSTMBlockCell, along a sequence.", CellShapes, LstmGradient});
  plugin.Op(
      "BlockLSTMV2(seq_len_max: int64, x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, "
      "wco: T, b: T) -> (i: T, cs: T, f: T, o: T, ci: T, co: T, h: T) {cell_clip: float = 0; "
      "use_peephole: bool = false; T: type in [half,float]}",
      {"BlockLSTM, with the forget gate before the candidate.", CellShapes, LstmGradient});
  for (const char* version : {"", "V2"}) {
    plugin.Op(
        od::Text(
            "BlockLSTMGrad", version,
            "(seq_len_max: int64, x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T, "
            "i: T, cs: T, f: T, o: T, ci: T, co: T, h: T, cs_grad: T, h_grad: T) -> (x_grad: T, "
            "cs_prev_grad: T, h_prev_grad: T, w_grad: T, wci_grad: T, wcf_grad: T, wco_grad: T, "
            "b_grad: T) {use_peephole: bool; T: type in [half,float]}"),
        {"The gradient of the BlockLSTM of the same version.", LstmGradShapes});
  }
  plugin.Op(
      "LSTMBlockCellGrad(x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T, i: T, "
      "cs: T, f: T, o: T, ci: T, co: T, cs_grad: T, h_grad: T) -> (cs_prev_grad: T, dicfo: T, "
      "wci_grad: T, wcf_grad: T, wco_grad: T) {use_peephole: bool; T: type in [half,float]}",
      {"The gradients of LSTMBlockCell by its state, its gates' sums and its peepholes.",
       LstmCellGradShapes});
  plugin.Op(
      "GRUBlockCellGrad(x: T, h_prev: T, w_ru: T, w_c: T, b_ru: T, b_c: T, r: T, u: T, c: T, "
      "d_h: T) -> (d_x: T, d_h_prev: T, d_c_bar: T, d_r_bar_u_bar: T) {T: type in [float]}",
      {"The gradients of GRUBlockCell by x, its state, and the sums of its candidate and gates.",
       GruCellGradShapes});
  plugin.Op(
      "GRUBlockCell(x: T, h_prev: T, w_ru: T, w_c: T, b_ru: T, b_c: T) -> (r: T, u: T, c: T, "
      "h: T) {T: type in [float]}",
      {"One step of a GRU.", CellShapes, GruGradient});
  plugin.Op(
      "CTCGreedyDecoder(inputs: T, sequence_length: int32) -> (decoded_indices: int64, "
      "decoded_values: int64, decoded_shape: int64, log_probability: T) "
      "{merge_repeated: bool = false; blank_index: int = -1; T: type in [float,double] = float}",
      {"The likeliest class of each step, less blanks, as a sparse matrix.", DecoderShapes,
       NoGradient});
}

}  // namespace std_ops
