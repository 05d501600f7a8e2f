#include "ops/bench.h"

namespace opdock::testing {
namespace {

// At so small a rate every draw moves its word by lr / 2, which counts the draws.
TEST(NegTrain, DrawsByCountToTheThreeQuarters) {
  Bench bench;
  const Output in = bench.Variable("VariableV2", "[4,1]{1,1,1,1}");
  const Output out = bench.Variable("VariableV2", "[4,1]{0,0,0,0}");
  bench.Run("NegTrain", {in, out}, {"int32:{0}", "int32:{0}", "2e-8"},
            {{"vocab_count", Ints({0, 1, 16, 81})}, {"num_negative_samples", 36000}});
  const std::vector<double> moved = ToDoubles(bench.Fetch(out)[0]);
  for (int word = 1; word < 4; ++word)
    EXPECT_NEAR(-moved[word] / 1e-8, 1000 * word * word * word, 300);
}

}  // namespace
}  // namespace opdock::testing
