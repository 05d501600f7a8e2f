#include "fixture.h"

namespace opdock::internal {
namespace {

TEST_F(MinimalHost, OrderHoldsAnUpdateBackUntilTheOldValueIsUsed) {
  const Edge x = Input("x");
  const Edge v = Variable("v");
  const Edge update = Add("AssignAddVariableOp", {v, x});
  const Edge y = Add("Mul", {x, Read(v)});
  EXPECT_EQ(After({{x}, {y}, {update.node}}, {Order}), R"(
%0 = feed()  # x
%1 = VarHandleOp()  # v
%3 = ReadVariableOp(%1)  # ReadVariableOp
%4 = Mul(%0, %3)  # Mul
%2 = AssignAddVariableOp(%1, %0)  # AssignAddVariableOp
fetch %4
run %2
)");
}

TEST_F(MinimalHost, OrderKeepsALoopsItemsBetweenItsBrackets) {
  const Edge x = Input("x");
  const WorkGraph graph = Run({{x}, {Add("Neg", {SquareUntil(x, x)})}}, {BracketLoops, Order});
  EXPECT_EQ(graph.order, (std::vector{0, 1, 2, 10, 3, 4, 5, 6, 7, 8, 11, 9}));
}

}  // namespace
}  // namespace opdock::internal
