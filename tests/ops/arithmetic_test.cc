#include "ops/bench.h"

namespace opdock::testing {
namespace {

// Rows longer than the block that spells a repeated element out, and chunks that end inside rows.
TEST(Elementwise, BroadcastsAcrossBlocksAndChunks) {
  const Tensor x = Random(DType::kFloat64, {7, 1, 1201}, 1);
  const Tensor y = Random(DType::kFloat64, {1, 19, 1}, 2);
  std::vector<double> wanted;
  for (int i = 0; i < 7; ++i) {
    for (const double subtrahend : y.values<double>()) {
      for (const double value : x.values<double>().subspan(i * 1201, 1201))
        wanted.push_back(value - subtrahend);
    }
  }
  EXPECT_TRUE(Same(RunOp("Sub", {x, y})[0], Tensor::Of({7, 19, 1201}, wanted)));
}

}  // namespace
}  // namespace opdock::testing
