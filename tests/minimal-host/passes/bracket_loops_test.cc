#include "fixture.h"

namespace opdock::internal {
namespace {

TEST_F(MinimalHost, BracketsPutALoopBetweenItsInputsAndItsReaders) {
  const Edge x = Input("x");
  const Edge y = Add("Neg", {SquareUntil(x, x)});
  EXPECT_EQ(After({{x}, {y}}, {BracketLoops}), R"(
%0 = feed()  # x
%1 = Enter(%0)  # Enter
%2 = Enter(%0)  # Enter_1
%3 = Merge(%1, %7) after %10  # Merge, in loop 1
%4 = Less(%3, %2) after %10  # Less, in loop 1
%5 = Switch(%3, %4) after %10  # Switch, in loop 1
%6 = Square(%5:1) after %10  # Square, in loop 1
%7 = NextIteration(%6) after %3, %10  # NextIteration, in loop 1
%8 = Exit(%5) after %10  # Exit, in loop 1
%9 = Neg(%8) after %11  # Neg
%10 = loop_start() after %1, %2
%11 = loop_end() after %3, %4, %5, %6, %7, %8, %10
fetch %9
)");
}

}  // namespace
}  // namespace opdock::internal
