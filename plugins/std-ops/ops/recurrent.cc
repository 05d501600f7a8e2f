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
  plugin.Op(
      "CTCGreedyDecoder(inputs: T, sequence_length: int32) -> (decoded_indices: int64, "
      "decoded_values: int64, decoded_shape: int64, log_probability: T) "
      "{merge_repeated: bool = false; blank_index: int = -1; T: type in [float,double] = float}",
      {"The likeliest class of each step, less blanks, as a sparse matrix.", DecoderShapes,
       NoGradient});
}

}  // namespace std_ops
