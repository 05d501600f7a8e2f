#include "ops/bench.h"

namespace opdock::testing {
namespace {

// Each shape takes another way through the driver: shared rows, column blocks, many slabs.
TEST(Reduce, LongSumsRoundOnce) {
  for (const auto& [outer, rows, inner] :
       {std::array{1, 300001, 1}, {2, 50001, 3}, {1, 150, 2100}, {3001, 70, 1}}) {
    for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
      const Tensor x = Random(dtype, {outer, rows, inner}, 1, 0, 1);
      const std::vector<double> values = ToDoubles(x);
      std::vector<double> sums(outer * inner);
      for (size_t i = 0; i < values.size(); ++i)
        sums[i / inner / rows * inner + i % inner] += values[i];
      EXPECT_TRUE(Near(RunOp("Sum", {x, Tensor::Scalar(1)})[0],
                       FromDoubles(dtype, {outer, inner}, sums), 2e-7));
    }
  }
}

}  // namespace
}  // namespace opdock::testing
