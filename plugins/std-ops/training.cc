// Training ops other than optimizers: gradient accumulators, word vectors and SDCA.
#include "expressions.h"
#include "families.h"

namespace std_ops {
namespace {

// In TensorFlow the handle is a container and a name.
void AccumulatorShape(Inference& node) { node.Set(0, {2}); }

void StepShape(Inference& node) { RequireScalar(node.shape(1), "the step"); }

void TakeShape(Inference& node) { RequireScalar(node.shape(1), "num_required"); }

void FingerprintShape(Inference& node) { node.Set(0, {Length(node.shape(0), "input"), 2}); }

void RemappingShape(Inference& node) {
  RequireScalar(node.shape(0), "new_vocab_file");
  RequireScalar(node.shape(1), "old_vocab_file");
  node.Set(0, {node.Int("num_new_vocab")});
  node.Set(1, Shape::Scalar());
}

void DefineAccumulatorOps(od::Plugin& plugin, std::string_view prefix, std::string_view handle,
                          void (*handle_shape)(Inference&)) {
  plugin.Op(
      od::Text(prefix, "ConditionalAccumulator() -> (handle: ", handle,
               ") "
               "{dtype: type in [numeric]; shape: shape; container: string = ''; "
               "shared_name: string = ''; reduction_type: string in ['MEAN','SUM'] = 'MEAN'}"),
      {"A handle to a sum of gradients that refuses stale ones.", handle_shape, NoGradient,
       OD_OP_STATEFUL | OD_OP_HANDLE});
  plugin.Op(od::Text(prefix, "AccumulatorApplyGradient(handle: ", handle,
                     ", local_step: int64, gradient: dtype) -> () "
                     "{dtype: type in [numeric]}"),
            {"Adds a gradient to an accumulator, unless its step is behind.", StepShape, nullptr,
             kWrites});
  plugin.Op(od::Text(prefix, "AccumulatorNumAccumulated(handle: ", handle,
                     ") -> (num_accumulated: int32)"),
            {"How many gradients an accumulator holds.", ScalarShape, NoGradient, OD_OP_STATEFUL});
  plugin.Op(
      od::Text(prefix, "AccumulatorSetGlobalStep(handle: ", handle,
               ", new_global_step: int64) -> ()"),
      {"Sets the step below which an accumulator drops gradients.", StepShape, nullptr, kWrites});
  plugin.Op(od::Text(prefix, "AccumulatorTakeGradient(handle: ", handle,
                     ", num_required: int32) -> (average: dtype) "
                     "{dtype: type in [numeric]}"),
            {"Waits for enough gradients, takes their mean or sum, and advances the step.",
             TakeShape, nullptr, kWrites | OD_OP_WAITS});
}

}  // namespace

void DefineTrainingOps(od::Plugin& plugin) {
  DefineAccumulatorOps(plugin, "", "ref string", AccumulatorShape);
  DefineAccumulatorOps(plugin, "Resource", "resource", ScalarShape);

  plugin.Op(
      "NegTrain(w_in: ref float, w_out: ref float, examples: int32, labels: int32, lr: float) "
      "-> () {vocab_count: list(int); num_negative_samples: int}",
      {"Trains word vectors on pairs of words, with negative sampling.", nullptr, nullptr,
       kWrites});
  plugin.Op(
      "SdcaFprint(input: string) -> (output: int64)",
      {"The 128-bit fingerprint of each string, as two int64.", FingerprintShape, NoGradient});
  plugin.Op(
      "SdcaShrinkL1(weights: ref num_features*float) -> () "
      "{num_features: int >= 0; l1: float; l2: float}",
      {"Moves each weight toward 0 by l1 / l2, and no further.", nullptr, nullptr, kWrites});
  plugin.Op(
      "GenerateVocabRemapping(new_vocab_file: string, old_vocab_file: string) "
      "-> (remapping: int64, num_present: int32) "
      "{new_vocab_offset: int >= 0; num_new_vocab: int >= 0; old_vocab_size: int >= -1 = -1}",
      {"For each token of a new vocabulary file, its line in an old one, or -1.", RemappingShape,
       NoGradient, OD_OP_STATEFUL});
}

}  // namespace std_ops
