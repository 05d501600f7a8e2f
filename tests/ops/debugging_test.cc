#include "ops/bench.h"

namespace opdock::testing {
namespace {

TEST(Printing, GoesToStandardError) {
  ::testing::internal::CaptureStderr();
  ExpectTensors(Bench().Run("Print", {}, {"1", "int32:{1,2,3,4}"}, {{"message", "x="}}), {"1"});
  Bench().Run("PrintV2", {}, {"'done'"});
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "x=[1 2 3...]\ndone\n");
}

}  // namespace
}  // namespace opdock::testing
