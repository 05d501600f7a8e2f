// The loss of connectionist temporal classification.
#include "definitions.h"

namespace std_ops {
namespace {

void CtcLossShapes(Inference& node) {
  const Shape inputs = WithRank(node.shape(0), 3, "inputs");
  const int64_t batch =
      MergeSizes(inputs.dim(1), Length(node.shape(3), "sequence_length"), "the batch sizes");
  node.Set(0, {batch});
  node.Set(1, Replace(inputs, 1, batch));
}

void CtcLossGradient(Gradient& g) {
  g.Set(0, ExpandDims(g.dy(), -1) * Apply("PreventGradient", {g.y(1)}));
}

}  // namespace

void RegisterSequencesCtcLoss(od::Plugin& plugin) {
  const auto signature = [](const char* op, const char* dtype) {
    return od::Text(
        op, "(inputs: ", dtype,
        ", labels_indices: int64, labels_values: int32, sequence_length: int32) "
        "-> (loss: ",
        dtype, ", gradient: ", dtype,
        ") {preprocess_collapse_repeated: bool = false; ctc_merge_repeated: bool = true; "
        "ignore_longer_outputs_than_inputs: bool = false");
  };
  plugin.Op(signature("CTCLoss", "T") + "; T: type in [float,double] = float}",
            {"The CTC loss of each sequence, and its gradient. The last class is the blank.",
             CtcLossShapes, CtcLossGradient});
  plugin.Op(signature("CTCLossV2", "float") + "}",
            {"CTCLoss, with the first class as the blank.", CtcLossShapes, CtcLossGradient});
}

}  // namespace std_ops
