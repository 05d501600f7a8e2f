#include "fixture.h"

namespace opdock::internal {
namespace {

TEST_F(MinimalHost, MergeJoinsChainsThatAreEqualLinkByLink) {
  const Edge x = Input("x");
  const Edge a = Add("Exp", {Add("Mul", {x, Constant("two", 2)})});
  const Edge b = Add("Exp", {Add("Mul", {x, Constant("also_two", 2)})});
  EXPECT_EQ(After({{x}, {a, b}}, {MergeEqualItems}), R"(
%0 = feed()  # x
%1 = constant()  # two
%2 = Mul(%0, %1)  # Mul
%3 = Exp(%2)  # Exp
fetch %3, %3
)");
}

TEST_F(MinimalHost, MergeKeepsOtherAttributesAndReadsOfStateApart) {
  const Edge x = Input("x");
  const Edge v = Variable("v");
  const Request request{{x},
                        {Add("LeakyRelu", {x}, {{"alpha", 0.0F}}),
                         Add("LeakyRelu", {x}, {{"alpha", -0.0F}}), Read(v), Read(v)}};
  EXPECT_EQ(After(request, {MergeEqualItems}), After(request));
}

}  // namespace
}  // namespace opdock::internal
