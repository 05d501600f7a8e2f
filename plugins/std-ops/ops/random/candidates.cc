// Samples of classes, for losses that cannot afford all of them.
#include "definitions.h"

namespace std_ops {
namespace {

Shape TrueClassesShape(const Inference& node) {
  const int64_t columns = node.Int("num_true");
  od::Require(columns >= 0, "num_true may not be negative");
  return Merge(node.shape(0), {kUnknown, columns}, "true_classes and num_true");
}

void CandidateShapes(Inference& node) {
  node.Set(0, {node.Int("num_sampled")});
  node.Set(1, TrueClassesShape(node));
  node.Set(2, {node.Int("num_sampled")});
}

void AccidentalHitShapes(Inference& node) {
  TrueClassesShape(node);
  WithRank(node.shape(1), 1, "sampled_candidates");
  for (int i = 0; i < node.output_count(); ++i) node.Set(i, {kUnknown});
}

}  // namespace

void RegisterRandomCandidates(od::Plugin& plugin) {
  const auto sampler = [&](const char* name, const std::string& attrs, const char* summary) {
    plugin.Op(
        od::Text(name, "CandidateSampler(true_classes: int64) -> (sampled_candidates: int64, ",
                 "true_expected_count: float, sampled_expected_count: float) ",
                 "{num_true: int >= 1; num_sampled: int >= 1; unique: bool; ", attrs,
                 "seed: int = 0; seed2: int = 0}"),
        {summary, CandidateShapes, NoGradient, OD_OP_STATEFUL});
  };
  const std::string range = "range_max: int >= 1; ";
  sampler("All", "", "All classes, in the form of a sample.");
  sampler("Uniform", range, "Draws classes evenly, and says how often each was to be expected.");
  sampler("LogUniform", range, "Draws classes by Zipf's law, so the first ones most often.");
  sampler("LearnedUnigram", range, "Draws classes as often as they were true in earlier runs.");
  sampler("ThreadUnsafeUnigram", range, "The same as LearnedUnigramCandidateSampler.");
  sampler("FixedUnigram",
          range +
              "vocab_file: string = ''; distortion: float = 1; num_reserved_ids: int = 0; "
              "num_shards: int >= 1 = 1; shard: int >= 0 = 0; unigrams: list(float) = []; ",
          "Draws classes by weights from a list or a file.");
  plugin.Op(
      "ComputeAccidentalHits(true_classes: int64, sampled_candidates: int64) -> (indices: int32, "
      "ids: int64, weights: float) {num_true: int; seed: int = 0; seed2: int = 0}",
      {"Where a sampled class is a true one, with weights that remove it from a softmax.",
       AccidentalHitShapes, NoGradient});
}

}  // namespace std_ops
