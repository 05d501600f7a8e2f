#include "ops/bench.h"

namespace opdock::testing {
namespace {

TEST(Rearrange, TransposesAcrossChunks) {
  const Tensor x = Random(DType::kInt16, {31, 67, 73}, 1, 0, 30000);
  std::vector<int16_t> wanted(x.size());
  for (int i = 0; i < x.size(); ++i) wanted[i % 73 * 31 * 67 + i / 73] = x.values<int16_t>()[i];
  EXPECT_TRUE(
      Same(RunOp("Transpose", {x, Literal("int32:{2,0,1}")})[0], Tensor::Of({73, 31, 67}, wanted)));
}

}  // namespace
}  // namespace opdock::testing
