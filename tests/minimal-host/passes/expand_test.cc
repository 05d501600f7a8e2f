#include "fixture.h"

namespace opdock::internal {
namespace {

TEST_F(MinimalHost, ExpandKeepsWhatIsNeededAndDropsIdentities) {
  const Edge x = Input("x");
  const Edge fed = Add("Neg", {x});
  Add("Exp", {fed});
  const Edge y = Add("Tanh", {Add("Identity", {fed})});
  EXPECT_EQ(After({{fed}, {y}}), R"(
%0 = feed()  # Neg
%1 = Tanh(%0)  # Tanh
fetch %1
)");
}

TEST_F(MinimalHost, ExpandInlinesCalls) {
  const Edge x = Input("x");
  const Attrs call = {{"f", FunctionRef{"Tanh", {}}}, {"Tout", std::vector{DType::kFloat32}}};
  EXPECT_EQ(After({{x}, {Add("PartitionedCall", {x}, call, "layer")}}), R"(
%0 = feed()  # x
%1 = Tanh(%0)  # layer/Tanh
fetch %1
)");
}

}  // namespace
}  // namespace opdock::internal
