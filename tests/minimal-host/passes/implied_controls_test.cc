#include "fixture.h"

namespace opdock::internal {

TEST_F(MinimalHost, ControlsOnWhatIsReadAnywayAreDropped) {
  const Edge x = Input("x");
  const Edge inner = Add("Neg", {x});
  const Edge near = Add("IdentityN", {Add("Exp", {inner}), inner});
  const Edge sine = Add("Sin", {near});
  const Edge far = Add("IdentityN", {sine, Add("Cos", {x})});
  EXPECT_EQ(After({{x}, {Add("Abs", {far})}}, {DropImpliedControls}), R"(
%0 = feed()  # x
%1 = Neg(%0)  # Neg
%2 = Exp(%1)  # Exp
%3 = Sin(%2)  # Sin
%4 = Cos(%0)  # Cos
%5 = join() after %3, %4
%6 = Abs(%3) after %5  # Abs
fetch %6
)");
}

}  // namespace opdock::internal
