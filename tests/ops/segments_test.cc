#include "ops/bench.h"

namespace opdock::testing {
namespace {

TEST(Segments, ManyRowsAddInOrder) {
  const Tensor data = Random(DType::kFloat32, {9000, 32}, 1);
  const Tensor ids = Random(DType::kInt32, {9000}, 2, 0, 101);
  std::vector<float> sums(101 * 32);
  for (int i = 0; i < data.size(); ++i)
    sums[ids.values<int32_t>()[i / 32] * 32 + i % 32] += data.values<float>()[i];
  EXPECT_TRUE(Same(RunOp("UnsortedSegmentSum", {data, ids, Tensor::Scalar(101)})[0],
                   Tensor::Of({101, 32}, sums)));
}

}  // namespace
}  // namespace opdock::testing
