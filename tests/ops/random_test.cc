#include "ops/bench.h"

namespace opdock::testing {
namespace {

TEST(Random, UnseededStreamsDiffer) {
  const auto draw = [] {
    return RunOp("RandomUniform", {Literal("int32:{8}")}, {{"dtype", DType::kFloat32}})[0];
  };
  EXPECT_FALSE(Same(draw(), draw()));
}

// A gradient that keeps each sample's quantile is, on average, that of the distribution's mean.
double MeanGradient(Bench& bench, Output samples, Output parameter) {
  const double count = static_cast<double>(ToDoubles(bench.Fetch(samples)[0]).size());
  return ToDoubles(bench.Fetch(bench.graph.AddGradients({samples}, {parameter})[0])[0])[0] / count;
}

TEST(Random, GammaSamplesFollowTheirMean) {
  Bench bench;
  const Output alpha = bench.Constant("double:2.5");
  const Output shape = bench.Constant("int32:{20000}");
  const Output samples = bench.graph.Add("RandomGamma", {shape, alpha}, {{"seed", 1}});
  EXPECT_NEAR(MeanGradient(bench, samples, alpha), 1, 0.01);
}

TEST(Random, TruncatedSamplesFollowTheirMean) {
  // Above its middle, the mean is mu + sigma sqrt(2 / pi), and follows the bound by 2 / pi.
  const std::array slopes = {0.3634, 0.7979, 0.6366, 0.0};
  Bench bench;
  std::vector<Output> inputs;
  for (const char* literal :
       {"int32:{20000}", "int32:{1,2}", "double:1", "double:2", "double:1", "double:inf"}) {
    inputs.push_back(bench.Constant(literal));
  }
  const Output samples = bench.graph.Add("StatelessParameterizedTruncatedNormal", inputs);
  for (size_t i = 0; i < slopes.size(); ++i) {
    EXPECT_NEAR(MeanGradient(bench, samples, inputs[2 + i]), slopes[i], 0.015) << "parameter " << i;
  }
}

TEST(Random, IndexShuffleIsAPermutationAtTheEdgeOfItsBlock) {
  constexpr int32_t kLargest = 1 << 16;
  std::vector<int32_t> indices(kLargest + 1);
  std::iota(indices.begin(), indices.end(), 0);
  const Tensor places = RunOp(
      "RandomIndexShuffle",
      {Tensor::Of({kLargest + 1}, indices), Literal("int32:{1,2,3}"), Literal("int32:65536")})[0];
  std::vector<int32_t> sorted(places.values<int32_t>().begin(), places.values<int32_t>().end());
  EXPECT_NE(sorted, indices);
  std::ranges::sort(sorted);
  EXPECT_EQ(sorted, indices);
}

TEST(Random, UnigramsMayComeFromAFile) {
  const TempFolder folder;
  const auto expected_counts = [&](std::string_view text) {
    return RunOp("FixedUnigramCandidateSampler", {Literal("int64:{{0,1}}")},
                 {{"num_true", 2},
                  {"num_sampled", 4},
                  {"unique", false},
                  {"range_max", 2},
                  {"vocab_file", folder.Write("words.csv", text).string()}})[1];
  };
  EXPECT_TRUE(Near(expected_counts("the,3\na,b,1\n"), Literal("{{3,1}}")));
  EXPECT_TRUE(Refuses("line 2", [&] { expected_counts("the,3\na\n"); }));
}

}  // namespace
}  // namespace opdock::testing
