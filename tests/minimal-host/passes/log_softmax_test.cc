#include "fixture.h"

namespace opdock::internal {
namespace {

TEST_F(MinimalHost, LogOfSoftmaxReadsTheLogitsAndLeavesTheSoftmaxToOthers) {
  const Edge x = Input("x");
  const Edge softmax = Add("Softmax", {x});
  EXPECT_EQ(After({{x}, {Add("Log", {softmax}), softmax}}, {FoldLogOfSoftmax}), R"(
%0 = feed()  # x
%1 = Softmax(%0)  # Softmax
%2 = LogSoftmax(%0)  # Log
fetch %2, %1
)");
}

}  // namespace
}  // namespace opdock::internal
