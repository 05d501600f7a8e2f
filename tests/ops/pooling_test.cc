#include "ops/bench.h"

namespace opdock::testing {
namespace {

TEST(Pooling, GradientsAreAdjoints) {
  const Attrs attrs = {
      {"ksize", Ints({1, 3, 3, 1})}, {"strides", Ints({1, 2, 1, 1})}, {"padding", "SAME"}};
  const Tensor x = Random(DType::kFloat64, {4, 13, 11, 70}, 1);
  const Tensor mean = RunOp("AvgPool", {x}, attrs)[0];
  const Tensor most = RunOp("MaxPool", {x}, attrs)[0];
  const Tensor dy = Random(DType::kFloat64, mean.shape(), 2);
  EXPECT_NEAR(Dot(x, RunOp("AvgPoolGrad", {SizesOf(x), dy}, attrs)[0]), Dot(mean, dy), 1e-9);
  EXPECT_NEAR(Dot(x, RunOp("MaxPoolGrad", {x, most, dy}, attrs)[0]), Dot(most, dy), 1e-9);
}

}  // namespace
}  // namespace opdock::testing
