#include "ops/bench.h"

namespace opdock::testing {
namespace {

TEST(Random, UnseededStreamsDiffer) {
  const auto draw = [] {
    return RunOp("RandomUniform", {Literal("int32:{8}")}, {{"dtype", DType::kFloat32}})[0];
  };
  EXPECT_FALSE(Same(draw(), draw()));
}

}  // namespace
}  // namespace opdock::testing
