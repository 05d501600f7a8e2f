// Training steps that are not optimizers: word2vec's, and those of SDCA.
#include "definitions.h"

namespace std_ops {
namespace {

void SdcaFprintShape(Inference& node) { node.Set(0, {Length(node.shape(0), "input"), 2}); }

}  // namespace

void RegisterTraining(od::Plugin& plugin) {
  plugin.Op(
      "NegTrain(w_in: ref float, w_out: ref float, examples: int32, labels: int32, lr: float) "
      "-> () {vocab_count: list(int); num_negative_samples: int}",
      {"Trains word vectors on pairs of words, with negative sampling.", nullptr, nullptr,
       kWrites});
  plugin.Op("SdcaFprint(input: string) -> (output: int64)",
            {"The 128-bit fingerprint of each string, as two int64.", SdcaFprintShape, NoGradient});
  plugin.Op(
      "SdcaShrinkL1(weights: ref num_features*float) -> () "
      "{num_features: int >= 0; l1: float; l2: float}",
      {"Moves each weight toward 0 by l1 / l2, and no further.", nullptr, nullptr, kWrites});
}

}  // namespace std_ops
